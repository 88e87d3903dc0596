package e2e_test

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

type headers = map[string]string

var asOwner = headers{"Authorization": "Bearer " + rig.Token}

func send(t *testing.T, method, url, body string, all ...headers) *http.Response {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	testenv.Must(t, err)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	for _, some := range all {
		for name, value := range some {
			request.Header.Set(name, value)
		}
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	testenv.Must(t, err)
	return response
}

func read(t *testing.T, response *http.Response) (int, string) {
	t.Helper()
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	return response.StatusCode, strings.TrimSpace(string(body))
}

func get(t *testing.T, url string, all ...headers) (int, string) {
	t.Helper()
	return read(t, send(t, http.MethodGet, url, "", all...))
}

func toolCall(tool string, args rig.Args, meta rig.Args) string {
	params := rig.Args{"name": tool, "arguments": args, "_meta": meta}
	body, _ := json.Marshal(rig.Args{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
	return string(body)
}

func TestTokensHostsAndOrigins(t *testing.T) {
	r, _ := standInRig(t)
	serve := r.Serve(rig.Env{"SHIM_CLAUDE_TOKEN": "for-claude", "SHIM_PUBLIC_URL": "https://agents.example.com/"})
	for _, c := range []struct {
		path    string
		headers headers
		status  int
		body    string
	}{
		{"/whoami", asOwner, 200, `{"agent":null,"agents":["claude","codex","gemini"],"caller":"owner"}`},
		{"/whoami", headers{"Authorization": "bearer for-claude"}, 200, `{"agent":"claude","agents":["claude"],"caller":"claude"}`},
		{"/whoami", nil, 401, "Authorization"},
		{"/whoami", headers{"Authorization": "Bearer "}, 401, ""},
		{"/whoami", headers{"Authorization": "Bearer wrong"}, 401, ""},
		{"/whoami", headers{"Authorization": "Basic for-claude"}, 401, ""},
		{"/mcp?token=for-claude&access_token=for-claude", nil, 401, ""},
		{"/mcp?wait_s=soon", asOwner, 400, "wait_s"},
		{"/healthz", headers{"Host": "10.1.2.3:9910"}, 200, "ok"},
		{"/whoami", headers{"Host": "rebound.example"}, 403, "SHIM_ALLOWED_HOSTS"},
		{"/whoami", headers{"Origin": "https://other.example"}, 403, "other sites"},
		{"/whoami", headers{"Origin": "null"}, 403, "other sites"},
		{
			"/.well-known/agent-card.json?agent=claude", headers{"Host": "Agents.Example.com"},
			200, `"https://agents.example.com/agents/claude/"`,
		},
		{"/.well-known/agent-card.json?agent=claude", headers{"Host": "localhost:1"}, 200, `"ready":true`},
		{"/agents/claude/v0.3/.well-known/agent-card.json", nil, 200, "preferredTransport"},
		{"/.well-known/agent-card.json?agent=nobody", nil, 404, "claude"},
	} {
		if status, body := get(t, serve.URL+c.path, c.headers); status != c.status || !strings.Contains(body, c.body) {
			t.Errorf("%s with %v gives %d %s, want %d %s", c.path, c.headers, status, body, c.status, c.body)
		}
	}
}

func TestCardsSayWhetherTheAgentIsReadyAndTested(t *testing.T) {
	r, _ := standInRig(t)
	serve := r.Serve(rig.Env{"STANDIN_VERSION": "9.9.9 (Claude Code)"})
	testenv.Eventually(t, 10*time.Second, "start-up names the version", func() bool {
		return strings.Contains(serve.Log(), "9.9.9 is untested")
	})
	client := serve.Client()
	var card a2a.AgentCard
	client.Decode("get_agent_card", rig.Args{"agent": "claude"}, &card)
	status := card.Capabilities.Extensions[0].Params
	if status["ready"] != true || status["cliVersion"] != "9.9.9" || status["cliTested"] != false || status["mcpUrl"] != serve.URL+"/mcp" {
		t.Errorf("the card is %+v", card)
	}

	rig.Contains(t, client.Call("get_agent_card", rig.Args{"agent": "codex"}).Text, `"ready":false`, "npm install -g @openai/codex")
	_, public := get(t, serve.URL+"/.well-known/agent-card.json?agent=codex")
	rig.Lacks(t, public, "/not-installed", "preferredTransport") // preferredTransport belongs to A2A 0.3, and strict clients refuse it
	turn := client.Talk("codex").Send("hi", rig.Args{"wait_s": 2})
	turn.Want(t, "failed", "agent_unavailable")
	rig.Contains(t, turn.RawError, "npm install -g @openai/codex")
	client.Talk("claude").Say("the server is still up")
}

func TestASilentTurnSendsSignsOfLife(t *testing.T) {
	r, _ := standInRig(t)
	call := toolCall("send_message", rig.Args{"agent": "claude", "text": "[[wait 1m]]"}, nil)
	response := send(t, http.MethodPost, r.Serve().URL+"/mcp", call, asOwner)
	defer response.Body.Close()
	if got := response.Header.Get("X-Accel-Buffering"); got != "no" {
		t.Errorf("X-Accel-Buffering is %q", got)
	}
	lines := bufio.NewScanner(response.Body)
	for comments := 0; comments < 2; {
		if !lines.Scan() || strings.HasPrefix(lines.Text(), "data:") {
			t.Fatalf("before two keep-alives came %q (%v)", lines.Text(), lines.Err())
		}
		if strings.HasPrefix(lines.Text(), ":") {
			comments++
		}
	}
}

func TestTheSetUpOfCCCodexA2AShimWorks(t *testing.T) {
	r, _ := standInRig(t)
	dir := testenv.Dir(t)
	theirs := filepath.Join(dir, "state.json")
	content := `{"claude":{"ctx":"old-session"}}`
	testenv.Write(t, theirs, content)
	serve := r.Serve(rig.Env{
		"SHIM_TOKEN":        "",
		"SHIM_PERMISSION":   "",
		"SHIM_CLAUDE_TOKEN": "one",
		"SHIM_CODEX_TOKEN":  "two",
		"SHIM_WORKDIR":      dir,
		"SHIM_STATE_FILE":   theirs,
		"SHIM_LISTEN":       strings.Replace(testenv.FreeAddress(), "127.0.0.1", "0.0.0.0", 1),
	})
	call := toolCall("send_message", rig.Args{"agent": "claude", "text": "[[note a]]", "context_id": "ctx"}, nil)
	fromLAN := headers{"Host": "192.168.1.20:9910", "Authorization": "Bearer one"}
	_, body := read(t, send(t, http.MethodPost, serve.URL+"/mcp", call, fromLAN))
	rig.Contains(t, body, `"state":"completed"`)

	serve.Stop()
	serve.Start()
	serve.ClientAs("one").Talk("claude", rig.Args{"context_id": "ctx"}).Recalls("a")
	if turn := serve.ClientAs("two").Talk("claude").Send("hi"); turn.State != "failed" || turn.RawError != "forbidden_agent" {
		t.Errorf("another agent's token got %+v", turn)
	}
	serve.ClientAs("one").Talk("claude").Send("hi", rig.Args{"permission": "full"}).Want(t, "failed", "forbidden_permission")
	if now, _ := os.ReadFile(theirs); string(now) != content || strings.Count(serve.Log(), "not carried over") != 1 {
		t.Errorf("their file is now %q, and the log says\n%s", now, serve.Log())
	}
	if info, err := os.Stat(filepath.Join(serve.DataDir, "state", "token")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the token file is %v (%v)", info, err)
	}
}

func TestMCPConformance(t *testing.T) {
	r, _ := standInRig(t)
	target, err := url.Parse(r.Serve().URL)
	testenv.Must(t, err)
	// The suite cannot send a token. This proxy adds one, and leaves Host and Origin as they came.
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(request *httputil.ProxyRequest) {
		request.SetURL(target)
		request.Out.Host = request.In.Host
		request.Out.Header.Set("Authorization", asOwner["Authorization"])
	}})
	defer proxy.Close()
	for _, scenario := range []string{
		"server-initialize", "ping", "tools-list", "dns-rebinding-protection", "logging-set-level", "resources-list", "prompts-list",
		"caching", "http-header-validation",
	} {
		script := testenv.Root("tools", "node", "conformance.js")
		cmd := exec.Command("node", script, "server", "--url", proxy.URL+"/mcp", "--scenario", scenario)
		cmd.Dir = testenv.Dir(t)
		if output, err := cmd.CombinedOutput(); err != nil || !regexp.MustCompile(`Passed: [1-9]\d*/\d+, 0 failed`).Match(output) {
			t.Errorf("%s: %v\n%s", scenario, err, output)
		}
	}
}

package unattended_test

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tmaxmax/go-sse"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestAClientGeneratedFromTheOpenAPIDocumentCompletesATurn(t *testing.T) {
	t.Parallel()
	serve := rig.New(t).Only("codex").Serve()
	dir := testenv.Dir(t)
	program, err := os.ReadFile(testenv.Root("tools", "node", "rest.ts"))
	testenv.Must(t, err)
	testenv.Write(t, filepath.Join(dir, "rest.ts"), string(program))
	testenv.Write(t, filepath.Join(dir, "package.json"), `{"type": "module"}`)
	testenv.Write(t, filepath.Join(dir, "openapi.json"), rig.Get(serve.URL+"/v1/openapi.json"))
	testenv.Must(t, os.Symlink(testenv.Root("tools", "node", "node_modules"), filepath.Join(dir, "node_modules")))

	for _, command := range []string{
		"node node_modules/.bin/openapi-typescript openapi.json -o openapi.ts",
		"node node_modules/.bin/tsc --strict --skipLibCheck --module nodenext --target es2023 --types node rest.ts",
		"node rest.js " + serve.URL + " " + rig.Token,
	} {
		words := strings.Fields(command)
		cmd := exec.Command(words[0], words[1:]...)
		cmd.Dir = dir
		cmd.Env = []string{"HOME=" + dir}
		rig.Run(t, cmd).Want(t, 0)
	}
}

// request calls a gateway as the owner. The body ends with the test.
func request(t *testing.T, method, url, body string, header ...string) *http.Response {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	testenv.Must(t, err)
	r.Header.Set("Authorization", "Bearer "+rig.Token)
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	response, err := http.DefaultClient.Do(r)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

func TestAJobsEventsResumeAtAnotherGatewayFromTheLastID(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn().Split()
	r.Worker("claude")
	first := r.Gateway()
	effects := rig.NewEffects(t)
	release := effects.Hold(2)
	path := "/v1/jobs/" + first.Client().Ask("claude", effects.Steps(1, 3)+"[[say done]]") + "/events"
	var kinds []string
	var last sse.Event
	readUntil := func(url string, isLast func(sse.Event) bool) {
		for event, err := range sse.Read(request(t, "GET", url+path, "", "Last-Event-ID", last.LastEventID).Body, nil) {
			testenv.Must(t, err)
			if last = event; event.Type != "status" {
				kinds = append(kinds, event.Type)
			}
			if isLast(event) {
				return
			}
		}
	}

	readUntil(first.URL, func(event sse.Event) bool {
		return strings.Contains(event.Data, effects.Name(2)) && event.Type == "tool_call"
	})
	first.Kill()
	release()
	second := r.Gateway()
	readUntil(second.URL, func(sse.Event) bool { return false })

	rig.Equal(t, strings.Join(kinds, " "), strings.Repeat("tool_call tool_result ", 3)+"text usage result")
	var result api.Turn
	testenv.Must(t, json.Unmarshal([]byte(last.Data), &result))
	rig.Equal(t, result.Output, "done")
	rig.Equal(t, request(t, "GET", second.URL+path, "", "Last-Event-ID", last.LastEventID).StatusCode, http.StatusNoContent)
}

func TestRESTSaysWhatIsWrongWithACall(t *testing.T) {
	t.Parallel()
	serve := rig.New(t).StandIn().Serve(rig.Env{"SHIM_CLAUDE_TOKEN": "narrow"})
	for _, test := range []struct {
		method, path, body, token string
		status                    int
		says                      string
	}{
		{"POST", "/v1/messages", `{"agent":"claude","text":"hi","verfy":"make"}`, rig.Token, 400, "no argument verfy"},
		{"POST", "/v1/messages", "\ufeff" + `{"agent":"claude","text":"[[say hi]]"}` + "\r\n", rig.Token, 200, `"output":"hi"`},
		{"POST", "/v1/messages", `text=hi`, rig.Token, 400, "must be an object"},
		{"GET", "/v1/jobs?limit=many", "", rig.Token, 400, "limit must be of type number"},
		{"GET", "/v1/jobs/12345678", "", rig.Token, 404, "job not found"},
		{"GET", "/v1/jobs", "", "wrong", 401, "valid token"},
		{"POST", "/v1/tasks", `{"agent":"codex","prompt":"hi"}`, "narrow", 403, `"code":"forbidden_agent"`},
		{"POST", "/v1/conversations/c/push", `{"branch":"b"}`, "narrow", 403, "may not push"},
	} {
		response := request(t, test.method, serve.URL+test.path, test.body, "Authorization", "Bearer "+test.token)
		body, _ := io.ReadAll(response.Body)
		if response.StatusCode != test.status || !strings.Contains(string(body), test.says) {
			t.Errorf("%s %s gives %d %s", test.path, test.body, response.StatusCode, body)
		}
	}
}

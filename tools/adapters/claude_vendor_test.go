package adapters_test

import (
	"crypto/tls"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
	"github.com/agentshim/agentshim/tools/scripted"
)

// anthropicHost stands in on loopback for the vendor's own host, behind a proxy that leads nowhere else.
type anthropicHost struct {
	env rig.Env

	mu sync.Mutex
	// turnedAway are the requests that came without the real key.
	turnedAway []string
}

func newAnthropicHost(t *testing.T, model *scripted.Model, key string) *anthropicHost {
	const name = "api.anthropic.com"
	host := &anthropicHost{}
	api := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Api-Key") == key || r.Header.Get("Authorization") == "Bearer "+key {
			model.ServeHTTP(w, r)
			return
		}
		host.mu.Lock()
		defer host.mu.Unlock()
		host.turnedAway = append(host.turnedAway, r.Method+" "+r.URL.Path)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	authority, certificate := privateCA(t, name)
	api.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	api.StartTLS()
	t.Cleanup(api.Close)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != name+":443" {
			t.Errorf("the CLI tried to reach %s", r.Host)
			http.Error(w, "refused", http.StatusForbidden)
			return
		}
		tunnel(w, api.Listener.Addr().String())
	}))
	t.Cleanup(proxy.Close)
	host.env = rig.Env{
		"ANTHROPIC_BASE_URL": "", "ANTHROPIC_API_KEY": "",
		"HTTPS_PROXY": proxy.URL, "NO_PROXY": "localhost,127.0.0.1", "NODE_EXTRA_CA_CERTS": authority,
	}
	return host
}

func (h *anthropicHost) requestsWithoutTheKey() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(h.turnedAway)))
}

// requestShape is what two conversations with the same prompts have in common.
type requestShape struct {
	Model          string
	Headers, Betas []string
	Settings       map[string]any
	// System is the system prompt, with its cache marks.
	System string
}

// The CLI sends these only when the vendor's name is in the URL, whatever it is told.
var directOnlyBetas = regexp.MustCompile(`^(mid-conversation-system-clear-at|cyber-verification-status)-`)

func shapeOf(t *testing.T, request *scripted.Request) requestShape {
	shape := requestShape{Model: request.Model}
	for name := range request.Header {
		if name != "Connection" { // which is for one hop
			shape.Headers = append(shape.Headers, name)
		}
	}
	slices.Sort(shape.Headers)
	shape.Betas = slices.DeleteFunc(strings.Split(request.Header.Get("Anthropic-Beta"), ","), directOnlyBetas.MatchString)

	testenv.Must(t, json.Unmarshal([]byte(request.Body), &shape.Settings))
	system, err := json.Marshal(shape.Settings["system"])
	testenv.Must(t, err)
	shape.System = regexp.MustCompile(`(cch|cc_prompt_id|cc_prev_req)=[\w-]+`).ReplaceAllString(string(system), "$1")
	for _, own := range []string{"system", "messages", "metadata", "diagnostics"} {
		_, present := shape.Settings[own]
		shape.Settings[own] = present
	}
	return shape
}

func TestClaudeAsksAnthropicAlikeThroughTheKeyProxy(t *testing.T) {
	t.Parallel()
	const key = "sk-ant-api03-dummy"
	shapes := map[string][]requestShape{}
	for _, isolation := range []string{"user", "context"} { // under user, the CLI connects by itself
		r := rig.New(t).Only("claude")
		host := newAnthropicHost(t, r.Model, key)
		serve := r.Serve(host.env, rig.Env{"ANTHROPIC_API_KEY": key, "SHIM_ISOLATION": isolation})
		serve.Client().Talk("claude", full).Say(`[[tool WebSearch {"query":"anything"}]]`)
		serve.Stop()
		for _, request := range r.Model.Requests("") {
			shapes[isolation] = append(shapes[isolation], shapeOf(t, request))
		}
		for _, request := range host.requestsWithoutTheKey() {
			// The CLI asks for this as it starts, at an address that cannot be set.
			if request != "GET /api/claude_code/policy_limits" {
				t.Errorf("under %s, %s went past the key proxy", isolation, request)
			}
		}
	}
	if diff := cmp.Diff(shapes["user"], shapes["context"]); diff != "" || len(shapes["user"]) != 3 {
		t.Errorf("the %d requests differ (-direct +proxied):\n%.4000s", len(shapes["user"]), diff)
	}
}

func TestClaudeKeepsItsToolsWithALongLivedTokenBehindTheKeyProxy(t *testing.T) {
	t.Parallel()
	const token = "sk-ant-oat01-dummy"
	r := rig.New(t).Only("claude")
	host := newAnthropicHost(t, r.Model, token)
	r.Serve(host.env, rig.Env{"CLAUDE_CODE_OAUTH_TOKEN": token, "SHIM_ISOLATION": "context"}).Client().Talk("claude").Say("hi")
	rig.Contains(t, lastRequest(t, r).Body, `"name":"WebFetch"`)
	if past := host.requestsWithoutTheKey(); len(past) > 0 {
		t.Errorf("%q went past the key proxy", past)
	}
}

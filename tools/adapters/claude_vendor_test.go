package adapters_test

import (
	"encoding/json"
	"io"
	"net/http"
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

const (
	policyPath = "/api/claude_code/policy_limits"
	apiKey     = "sk-ant-api03-dummy"
	oauthToken = "sk-ant-oat01-dummy"

	noLimits   = `{"restrictions":{}}`
	noFetching = `{"restrictions":{"allow_web_fetch":{"allowed":false}}}`
)

// anthropicHost stands in on loopback for the vendor's own host, behind a proxy that leads nowhere else.
type anthropicHost struct {
	env rig.Env

	mu sync.Mutex
	// turnedAway lists the requests that came without the real key.
	turnedAway []string
}

// newAnthropicHost serves the model's API and the organization's policy. If the policy is empty, a request for it gets a 503.
func newAnthropicHost(t *testing.T, model *scripted.Model, policy string) *anthropicHost {
	const name = "api.anthropic.com"
	host := &anthropicHost{}
	api := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hasKey := r.Header.Get("X-Api-Key") == apiKey || r.Header.Get("Authorization") == "Bearer "+apiKey
		hasToken := r.Header.Get("Authorization") == "Bearer "+oauthToken && strings.Contains(r.Header.Get("Anthropic-Beta"), "oauth-")
		switch {
		case !hasKey && !hasToken:
			host.turnAway(w, r)
		case r.URL.Path != policyPath:
			model.ServeHTTP(w, r)
		case policy == "":
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, policy)
		}
	})
	proxy, authority := proxyTo(t, name, api, func(other string) {
		t.Errorf("the CLI tried to reach %s", other)
	})
	host.env = rig.Env{
		"ANTHROPIC_BASE_URL":  "",
		"ANTHROPIC_API_KEY":   "",
		"HTTPS_PROXY":         proxy,
		"HTTP_PROXY":          proxy,
		"NO_PROXY":            "localhost,127.0.0.1",
		"NODE_EXTRA_CA_CERTS": authority,
	}
	return host
}

func (h *anthropicHost) turnAway(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.turnedAway = append(h.turnedAway, r.Method+" "+r.URL.Path)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Request-Id", "req_refused")
	w.WriteHeader(http.StatusUnauthorized)
	_, _ = io.WriteString(w, `{"type":"error","error":{"type":"authentication_error","message":"Invalid bearer token"}}`)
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
		if name != "Connection" { // a hop-by-hop header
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
	for name, credential := range map[string]rig.Env{
		"key":   {"ANTHROPIC_API_KEY": apiKey},
		"token": {"CLAUDE_CODE_OAUTH_TOKEN": oauthToken},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			direct := shapesOfASearch(t, credential, "user") // under user, the CLI connects by itself
			proxied := shapesOfASearch(t, credential, "context")
			if diff := cmp.Diff(direct, proxied); diff != "" || len(direct) != 3 {
				t.Errorf("the %d requests differ (-direct +proxied):\n%.4000s", len(direct), diff)
			}
		})
	}
}

func shapesOfASearch(t *testing.T, credential rig.Env, isolation string) (shapes []requestShape) {
	r := rig.New(t).Only("claude")
	host := newAnthropicHost(t, r.Model, noLimits)
	serve := r.Serve(host.env, credential, rig.Env{"SHIM_ISOLATION": isolation})
	serve.Client().Talk("claude", full).Say(`[[tool WebSearch {"query":"anything"}]]`)
	serve.Stop()
	rig.Contains(t, lastRequest(t, r).Body, `"name":"WebFetch"`)
	for _, request := range r.Model.Requests("") {
		shapes = append(shapes, shapeOf(t, request))
	}
	for _, request := range host.requestsWithoutTheKey() {
		// The CLI asks for these as it starts, at an address that cannot be set.
		if request != "GET "+policyPath && request != "GET /api/claude_code/settings" {
			t.Errorf("under %s, %s went past the key proxy", isolation, request)
		}
	}
	return shapes
}

func TestClaudeKeepsToTheOrganizationsPolicyBehindTheKeyProxy(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		credential rig.Env
		policy     string
		mayFetch   bool
	}{
		"key":              {rig.Env{"ANTHROPIC_API_KEY": apiKey}, noFetching, false},
		"token":            {rig.Env{"CLAUDE_CODE_OAUTH_TOKEN": oauthToken}, noFetching, false},
		"token, no answer": {rig.Env{"CLAUDE_CODE_OAUTH_TOKEN": oauthToken}, "", true},
		"outranked token":  {rig.Env{"CLAUDE_CODE_OAUTH_TOKEN": oauthToken, "ANTHROPIC_AUTH_TOKEN": apiKey}, noLimits, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t).Only("claude")
			host := newAnthropicHost(t, r.Model, test.policy)
			talk := r.Serve(host.env, test.credential, rig.Env{"SHIM_ISOLATION": "context"}).Client().Talk("claude")
			talk.Say("hi")
			talk.Say("again") // by now the CLI's own request for the policy has been refused
			if offered := strings.Contains(lastRequest(t, r).Body, `"name":"WebFetch"`); offered != test.mayFetch {
				t.Errorf("the model was offered WebFetch: %v, want %v", offered, test.mayFetch)
			}
		})
	}
}

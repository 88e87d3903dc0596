package gateway

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newGateway(t *testing.T) (*Gateway, *config.Settings) {
	deployment := gatewaytest.New(t)
	settings := gatewaytest.Settings(t, map[string]string{"SHIM_CLAUDE_TOKEN": "claude-token"})
	g, err := New(Options{
		Settings:  settings,
		Broker:    deployment.Broker,
		Backend:   deployment.Backend,
		OnRefusal: func(context.Context, *job.Job) {},
	})
	testenv.Must(t, err)
	return g, settings
}

// do serves a request such as "GET /whoami".
func do(handler http.Handler, methodAndTarget, body string, header http.Header) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(methodAndTarget, " ")
	request := httptest.NewRequest(method, "http://localhost"+target, strings.NewReader(body))
	request.Header = header
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, request)
	return response
}

func TestOnlyPagesCardsAndSigningInAreOpenToAnyone(t *testing.T) {
	g, _ := newGateway(t)
	handler := g.Handler()
	for status, requests := range map[int][]string{
		http.StatusOK: {
			"GET /", "GET /console/main.js", "GET /console/session",
			"GET /.well-known/agent-card.json", "GET /agents/codex/v0.3/.well-known/agent-card.json",
		},
		http.StatusUnauthorized: {
			"POST /mcp", "POST /mcp/", "GET /whoami", "POST /agents/claude/", "GET /agents/claude/tasks",
			"POST /api/tools/list_jobs", "GET /api/overview", "POST /api/ticket", "POST /api/markdown",
		},
	} {
		for _, request := range requests {
			if response := do(handler, request, "", http.Header{}); response.Code != status {
				t.Errorf("%s gives %d, want %d", request, response.Code, status)
			}
		}
	}
}

func TestTheLocalSocketGivesEachRequestItsOwnRights(t *testing.T) {
	g, settings := newGateway(t)
	handler := g.LocalHandler(config.NewProfiles(settings))
	origin, err := api.Origin{Folder: t.TempDir(), Environment: json.RawMessage("{}"), Turn: job.EncodeTurn(job.Read, 1)}.Encode()
	testenv.Must(t, err)
	client := http.Header{api.OriginHeader: {origin}}
	browser := http.Header{api.OriginHeader: {origin}, api.BrowserHeader: {"true"}}
	signedIn := browser.Clone()
	signedIn.Set("Authorization", "Bearer claude-token")

	for want, response := range map[string]*httptest.ResponseRecorder{
		`"caller":"owner"`:             do(handler, "GET /whoami", "", client),
		`"caller":"claude"`:            do(handler, "GET /whoami", "", signedIn),
		"send a valid token":           do(handler, "GET /whoami", "", browser),
		"which folder it comes from":   do(handler, "GET /whoami", "", http.Header{}),
		"you may ask for at most read": do(handler, "POST /api/tools/ask_claude", `{"prompt": "hi", "permission": "edit"}`, client),
	} {
		if !strings.Contains(response.Body.String(), want) {
			t.Errorf("the response is %q, want %q", response.Body, want)
		}
	}
}

func TestOnlyAnImportsBodyMayPassTheLimitOnRequests(t *testing.T) {
	g, settings := newGateway(t)
	settings.MaxBodyBytes = 1000
	description := api.Import{ContextID: "desk", Agent: "claude", SessionID: gatewaytest.SessionID}
	plain := gatewaytest.ImportTar(t, description, "transcript/session.jsonl="+string(blobtest.Noise(5000)))
	body := string(gatewaytest.Compress(t, plain))
	owner := http.Header{"Authorization": {"Bearer " + gatewaytest.OwnerToken}}
	for want, response := range map[int]*httptest.ResponseRecorder{
		http.StatusUnauthorized:          do(g.Handler(), "POST /api/import", body, http.Header{}),
		http.StatusRequestEntityTooLarge: do(g.Handler(), "POST /api/import/check", body, owner),
		http.StatusBadRequest:            do(g.Handler(), "POST /api/import", body[:4000], owner),
		http.StatusOK:                    do(g.Handler(), "POST /api/import", body, owner),
	} {
		if response.Code != want {
			t.Errorf("the status is %d (%s), want %d", response.Code, response.Body, want)
		}
	}
	if inUse := g.memory.InUse(); inUse != 0 {
		t.Errorf("%d bytes of the budget are still in use", inUse)
	}
}

package rest

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/budget"
	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"
	"github.com/agentshim/agentshim/services/gateway/tools"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEachPathsStatusAndBody(t *testing.T) {
	deployment := gatewaytest.New(t)
	settings := gatewaytest.Settings(t, map[string]string{"SHIM_MAX_BODY_BYTES": "2000"})
	s := service.New(service.Options{Broker: deployment.Broker, Backend: deployment.Backend, OnRefusal: func(context.Context, *job.Job) {}})
	mux := http.NewServeMux()
	Front{Service: s, Catalog: tools.NewCatalog(s, "test")}.AddRoutes(mux)
	front := httpio.Meter(budget.New(512<<20), settings, httpio.Splicing(mux))
	caller := &service.Caller{Name: "ann", ID: "token:ann", Agents: []string{"claude"}, Ceiling: job.Edit, Slots: 1}
	conn := service.Connection{Caller: caller, Settings: settings}
	j, err := s.Turns.Start(t.Context(), conn, api.SendMessage{Agent: "claude", ContextID: "c", Text: "hello"})
	testenv.Must(t, err)
	deployment.Finish(j, gatewaytest.Answer("one"))

	for _, test := range []struct {
		request, body string
		status        int
		want          string
	}{
		{"GET /whoami", "", 200, `{"agent":"claude","agents":["claude"],"caller":"ann"}`},
		{"POST /api/tools/wait_for_job", `{"job_id": "` + j.ID + `"}`, 200, `{"content":[{"type":"text","text":"one"}]}`},
		{"POST /api/tools/ask", `{}`, 200, `"text":"agent is missing"}],"isError":true`},
		{"POST /api/tools/push_branch", `{}`, 404, "no such tool"},
		{"POST /api/tools/ask", strings.Repeat(" ", 2001), 413, "SHIM_MAX_BODY_BYTES"},
		{"GET /api/jobs/" + j.ID + "/events", "", 200, `"result":{"state":"completed"`},
		{"GET /api/jobs/none/events", "", 404, "job not found"},
		{"GET /api/export?context_id=c", "", 200, "\x1f\x8b"},
		{"GET /api/export?context_id=c&caller=bob", "", 400, "only an admin"},
		{"GET /api/usage", "", 200, `"agent":"claude","turns":1`},
		{"GET /api/usage?days=many", "", 400, "days must be from 1 to 400"},
		{"GET /api/overview?callers", "", 200, `"callerId":"token:ann","mayPush":false,"ceiling":"edit","traceUrl":"","workers":[]`},
	} {
		method, target, _ := strings.Cut(test.request, " ")
		request := httptest.NewRequestWithContext(httpio.WithConnection(t.Context(), conn), method, target, strings.NewReader(test.body))
		response := httptest.NewRecorder()
		front.ServeHTTP(response, request)
		if response.Code != test.status || !strings.Contains(response.Body.String(), test.want) {
			t.Errorf("%s gives %d %q, want %d with %q", test.request, response.Code, response.Body, test.status, test.want)
		}
	}
}

package a2a

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/budget"
	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"
)

func TestAPageOfLargeTasksEndsEarlyAndHoldsThemWhole(t *testing.T) {
	deployment := gatewaytest.New(t)
	s := service.New(service.Options{Broker: deployment.Broker, Backend: deployment.Backend, OnRefusal: func(context.Context, *job.Job) {}})
	caller := &service.Caller{ID: "token:ann", Agents: []string{"claude"}, Ceiling: job.Edit, Slots: 1}
	conn := service.Connection{Caller: caller, Settings: gatewaytest.Settings(t, nil)}
	prompt := strings.Repeat("한\n", 30_000)
	answer := strings.Repeat("\x01", 400_000)
	const tasks = 5
	for i := range tasks {
		j, err := s.Turns.Start(t.Context(), conn, api.SendMessage{Agent: "claude", ContextID: fmt.Sprint(i), Text: prompt})
		testenv.Must(t, err)
		deployment.Finish(j, gatewaytest.Answer(answer))
	}
	mux := http.NewServeMux()
	AddRoutes(mux, s)
	front := httpio.Meter(budget.New(700<<20), conn.Settings, httpio.Splicing(mux))

	var page sdk.ListTasksResponse
	for _, want := range []int{tasks - 1, 1} {
		target := "/agents/claude/tasks?A2A-Version=1.0&includeArtifacts=true&historyLength=1&pageToken=" + page.NextPageToken
		response := httptest.NewRecorder()
		front.ServeHTTP(response, httptest.NewRequestWithContext(httpio.WithConnection(t.Context(), conn), http.MethodGet, target, nil))
		page = sdk.ListTasksResponse{}
		testenv.Must(t, json.Unmarshal(response.Body.Bytes(), &page))
		if len(page.Tasks) != want {
			t.Fatalf("a page has %d tasks, want %d: %.200s", len(page.Tasks), want, response.Body)
		}
		for _, task := range page.Tasks {
			if task.History[0].Parts[0].Text() != prompt || task.Artifacts[0].Parts[0].Text() != answer {
				t.Errorf("the prompt or the answer of task %s differs", task.ID)
			}
		}
	}
}

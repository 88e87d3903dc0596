package service

import (
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/bus"
)

func TestOnlyAnAgentsCallersLearnWhyItIsNotReady(t *testing.T) {
	f := newFixture(t)
	const problem = "/opt/codex is missing"
	stop, err := f.Backend.Bus.OnReadiness("codex", func(string) bus.Readiness { return bus.Readiness{Problem: problem} })
	testenv.Must(t, err)
	defer stop()

	for conn, want := range map[*Connection]string{&f.ann: problem, &f.bob: ""} {
		info, err := f.Agents.Describe(t.Context(), *conn, api.GetAgentCard{Agent: "Codex"})
		testenv.Must(t, err)
		wantEqual(t, "what "+conn.Caller.Name+" is told", info.Status.Problem, want)
	}
	public := f.Agents.DescribePublicly(t.Context(), "codex", "https://example.com")
	wantEqual(t, "what anyone is told", public.Status, api.AgentStatus{MCPURL: "https://example.com/mcp"})
}

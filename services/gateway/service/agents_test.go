package service

import (
	"slices"
	"testing"
	"time"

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
	public := f.Agents.DescribePublicly(t.Context(), f.ann.Settings, "codex", "https://example.com")
	wantEqual(t, "what anyone is told", public.Status, api.AgentStatus{MCPURL: "https://example.com/mcp"})
}

func TestAnAgentIsReadyIfAnyOfItsWorkersIs(t *testing.T) {
	f := newFixture(t)
	addWorker := func(agent string, readiness bus.Readiness) {
		stop, err := f.Backend.Bus.OnLoadRequest(func() bus.WorkerLoad { return bus.WorkerLoad{Agent: agent, Readiness: &readiness} })
		testenv.Must(t, err)
		t.Cleanup(stop)
	}
	status := func() api.AgentStatus {
		info, err := f.Agents.Describe(t.Context(), f.ann, api.GetAgentCard{Agent: "codex"})
		testenv.Must(t, err)
		return info.Status
	}
	keyless := bus.Readiness{Problem: "no key"}
	stop, err := f.Backend.Bus.OnReadiness("codex", func(string) bus.Readiness { return keyless })
	testenv.Must(t, err)
	defer stop()
	addWorker("codex", keyless)
	addWorker("claude", bus.Readiness{Ready: true})
	wantEqual(t, "the problem with no ready worker", status().Problem, "no key")

	addWorker("codex", bus.Readiness{Ready: true})
	testenv.Eventually(t, 10*time.Second, "the agent is ready", func() bool {
		got := status()
		return got.Ready && slices.Equal(got.Limits, []string{"one of its workers is not ready: no key"})
	})
}

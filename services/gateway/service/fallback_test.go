package service

import (
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
)

func withFallback(agents ...string) api.SendMessage {
	args := message("c", "hello")
	args.Fallback = agents
	return args
}

func TestEachFallbackMustBeAnAgentThatTheCallerMayUse(t *testing.T) {
	f := newFixture(t)
	_, err := f.Turns.Start(t.Context(), f.ann, withFallback("codex", "nobody"))
	wantError(t, err, `fallback: there is no agent "nobody"`)
	_, err = f.Turns.Start(t.Context(), f.ann, withFallback("codex", "gemini"))
	wantRefusal(t, err, job.ForbiddenAgent)
	_, err = f.Turns.Review(t.Context(), f.bob, api.Review{Agent: "claude", RunOptions: api.RunOptions{Fallback: []string{"codex"}}})
	wantRefusal(t, err, job.ForbiddenAgent)

	f.admin.Caller.SharedAgents = []string{"gemini"}
	j := f.start(f.admin, withFallback("Gemini", "claude", "codex", "gemini"))
	wantEqual(t, "the fallback", j.Request.Fallback, []string{"gemini", "codex"})
	wantEqual(t, "its reserves", j.FallbackReserves, []job.Reserve{{Agent: "gemini", Slots: 1}})
}

func TestAfterAFallbackTheResultNamesTheAgentThatFinishedAndItsConversation(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	args := withFallback("codex")
	args.RequestID = "once"
	j := f.start(f.ann, args)
	step := job.Step{Checkpoint: f.checkpointWith(j, map[string]string{"a.txt": "one"})}
	testenv.Must(t, f.Begin(j).HandOver(ctx, broker.Move{Cause: job.FellBack, Step: step}))
	moved, err := f.Jobs.Find(ctx, f.ann, j.ID)
	testenv.Must(t, err)
	f.Finish(moved, gatewaytest.Answer("done"))

	turn := f.send(f.ann, args)
	wantEqual(t, "the retry's result", []any{turn.JobID, turn.Agent, turn.Output}, []any{j.ID, "codex", "done"})
	wantEqual(t, "its conversation", turn.ContextID, moved.Conversation.ID)
	for _, contextID := range []string{"c", turn.ContextID} {
		file, err := f.readFile(contextID, "a.txt")
		testenv.Must(t, err)
		wantEqual(t, "the file in "+contextID, file.Page.Text, "one")
	}
}

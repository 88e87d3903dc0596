package gemini

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/acp"
)

// session implements agent.Session. It adds to an ACP session what the CLI does not tell over the protocol.
type session struct {
	*acp.Session
	process agent.Process
	launch  agent.Launch
	// turn is the one that Run has left unfinished, or nil.
	turn *turn
}

func (s *session) Run(ctx context.Context, request agent.Turn) (agent.Result, error) {
	s.turn = nil
	begun, err := s.Begin(ctx, request)
	if err != nil {
		return agent.Result{}, err
	}
	s.turn = &turn{
		Turn:       begun,
		transcript: transcript{home: s.launch.Home, sessionID: s.ID()},
		olderCLI:   isOlder(s.Version()),
	}
	response, err := s.turn.promptWithRetries(ctx, request)
	if err != nil {
		return agent.Result{Model: begun.Model()}, err
	}
	ended := s.turn
	s.turn = nil
	reportRefusedPaths(s.launch, ended.replies, request.Emit)
	return ended.judge(response)
}

// Interrupt kills the CLI, which has saved each step as it went. On session/cancel it would take
// the whole turn out of its history.
func (s *session) Interrupt(context.Context) {
	s.process.Kill()
	if s.turn != nil {
		s.turn.recordInterruption()
	}
}

// turn is an ACP turn together with the model's replies, as the CLI has recorded them.
type turn struct {
	*acp.Turn
	transcript transcript
	olderCLI   bool
	replies    replies
}

// promptWithRetries returns the first response that is not worth a retry.
func (t *turn) promptWithRetries(ctx context.Context, request agent.Turn) (acp.Response, error) {
	prompt := request.Prompt
	var retries retrier
	for {
		response, err := t.Prompt(ctx, prompt)
		if err != nil {
			return acp.Response{}, err
		}
		t.collectReplies(response.Usage)
		retry, ok := retries.next(response.Failure)
		if !ok {
			return response, nil
		}
		if err := agent.WaitToRetry(ctx, retry, request.Emit); err != nil {
			return acp.Response{}, err
		}
		// Until a tool has been called, a failure makes the CLI drop the prompt, so it is sent again.
		if t.replies.calledTools() {
			prompt = job.TextPrompt(agent.ContinuePrompt)
		}
	}
}

// collectReplies adds the replies that were recorded since its last call, and reports their usage.
// If they have none, it reports the fallback.
func (t *turn) collectReplies(fallback job.Usage) {
	recorded, usage := takeResponses(t.transcript.home)
	t.replies = append(t.replies, recorded...)
	t.ReportUsage(cmp.Or(usage, fallback))
}

// recordInterruption accounts for a turn whose CLI has been killed.
func (t *turn) recordInterruption() {
	t.collectReplies(job.Usage{})
	if !t.olderCLI || !t.replies.calledTools() {
		return
	}
	if err := t.transcript.addCalls(t.replies.last().calls); err != nil {
		slog.Warn("cannot write down the calls of a stopped turn", "error", err)
	}
}

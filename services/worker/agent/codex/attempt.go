package codex

import (
	"context"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

// The statuses of an attempt that we tell apart.
const (
	statusCompleted = "completed"
	statusFailed    = "failed"
)

// attempt is what the CLI calls a turn: all from turn/start to turn/completed. It reads the CLI's
// messages, answers its requests, and hands the notifications that belong to it to progress.
type attempt struct {
	thread    *thread
	progress  *progress
	request   agent.Turn
	requestID int
	// steerID is that of the turn/steer request that awaits its response, or 0. steered counts those that were accepted.
	steerID int
	steered int
	// id is empty until the CLI has said that the attempt started.
	id string
	// interrupted says that interrupt has been called.
	interrupted bool

	ended   bool
	status  string
	failure turnError
	// planLimits is the latest that the CLI has reported.
	planLimits planLimits
}

func startAttempt(ctx context.Context, thread *thread, progress *progress, request agent.Turn, params turnParams) (*attempt, error) {
	requestID, err := thread.conn.Request(ctx, "turn/start", params)
	if err != nil {
		return nil, err
	}
	return &attempt{thread: thread, progress: progress, request: request, requestID: requestID}, nil
}

// readToEnd handles messages until the attempt has ended. If ctx ends first, it may be called again.
func (a *attempt) readToEnd(ctx context.Context) error {
	for !a.ended || a.steerID != 0 {
		m, err := agent.NextWithSteers(ctx, a.steers(), a.thread.conn.Next, a.steer)
		if err != nil {
			return err
		}
		if err := a.onMessage(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

// steers returns nil while the CLI would refuse one. They go one at a time, so that a refusal keeps their order.
func (a *attempt) steers() agent.Steers {
	if a.id == "" || a.ended || a.interrupted || a.steerID != 0 {
		return nil
	}
	return a.request.Steers
}

func (a *attempt) steer(ctx context.Context, prompt job.Prompt) (err error) {
	params := map[string]any{"threadId": a.thread.id, "expectedTurnId": a.id, "input": promptInput(prompt)}
	a.steerID, err = a.thread.conn.Request(ctx, "turn/steer", params)
	return err
}

// onSteered takes the response to a steer. The CLI refuses one as the attempt ends, and during a compaction.
func (a *attempt) onSteered(response *jsonrpc.Message) {
	a.steerID = 0
	if response.Error == nil {
		a.steered++
		return
	}
	a.request.Steers.PutBack()
	a.request.Steers = nil
}

// interrupt asks the CLI to stop. The CLI refuses that before the attempt has started, so the request may be put off until then.
func (a *attempt) interrupt(ctx context.Context) error {
	a.interrupted = true
	if a.ended || a.id == "" {
		return nil
	}
	_, err := a.thread.conn.Request(ctx, "turn/interrupt", map[string]string{"threadId": a.thread.id, "turnId": a.id})
	return err
}

func (a *attempt) onMessage(ctx context.Context, m *jsonrpc.Message) error {
	var params messageParams
	m.Decode(&params)
	hasStarted := a.id != ""
	switch {
	case m.Answers(a.requestID) && m.Error != nil:
		a.ended = true
		return job.Errorf(job.CLIError, "%v", m.Error)
	case a.steerID != 0 && m.Answers(a.steerID):
		a.onSteered(m)
	case m.Stderr != "":
		if event, ok := parseStatedWait(m.Stderr); ok {
			a.progress.emit(event)
		}
	case m.IsRequest():
		return a.answer(ctx, m, &params)
	case m.Method == "account/rateLimits/updated":
		a.planLimits = params.PlanLimits
	case a.thread.isAnother(params.ThreadID):
		if spent := a.thread.subagents.onNotification(m.Method, &params); spent != (job.Usage{}) {
			a.progress.emit(job.Event{Kind: job.EventUsage, Usage: spent})
		}
	case m.Method == "turn/started" && !hasStarted:
		a.id = params.Turn.ID
		if a.interrupted {
			return a.interrupt(ctx)
		}
	case m.Method == "turn/completed" && (!hasStarted || params.Turn.ID == a.id):
		a.ended = true
		a.status = params.Turn.Status
		a.failure = params.Turn.Error
	case hasStarted && params.TurnID == a.id:
		a.progress.onNotification(m, &params)
	default:
		a.thread.observe(m)
	}
	return nil
}

// answer says no to almost all that the caller does not approve, since the CLI asks for what the turn's permission does not allow.
func (a *attempt) answer(ctx context.Context, request *jsonrpc.Message, params *messageParams) error {
	conn := a.thread.conn
	nothing := struct{}{}
	switch request.Method {
	case "item/commandExecution/requestApproval":
		if asksOnlyAboutRisk(a.thread.launch) {
			return conn.Reply(ctx, request, map[string]any{"decision": "accept"})
		}
		return a.decide(ctx, request, params, describeCommand(params, a.thread.launch.Dir))
	case "item/fileChange/requestApproval":
		return a.decide(ctx, request, params, describePatch(a.progress.patches[params.ItemID]))
	case "item/permissions/requestApproval":
		a.progress.onDenial("request_permissions", params)
		return conn.Reply(ctx, request, map[string]any{"permissions": nothing})
	case "item/tool/requestUserInput":
		return conn.Reply(ctx, request, map[string]any{"answers": nothing})
	case "mcpServer/elicitation/request":
		return conn.Reply(ctx, request, map[string]any{"action": "decline"})
	}
	return conn.Refuse(ctx, request)
}

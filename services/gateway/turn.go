package gateway

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/google/uuid"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel/trace"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

// turnCall is a call that asks for a turn, with its arguments checked.
type turnCall struct {
	agent string
	// contextID is empty for a new context with a name of ours.
	contextID string
	createNew bool
	forkFrom  *job.Address
	request   job.Request
	prompt    string
	reply     replyArguments
	// background says that the call returns the job's handle, even if the job has ended.
	background bool
}

// runTurn starts a turn, waits for as long as the call may, and gives what there is then.
func (g *Gateway) runTurn(ctx context.Context, c *call, turn turnCall) (*mcp.CallToolResult, error) {
	waitS := turn.reply.WaitS
	asTask := c.takesTasks && turn.reply.WaitS == nil
	if asTask {
		waitS = new(taskAfter.Seconds())
		c.progress = nil
	}
	waiting, cancel := g.waiting(ctx, c.connection, waitS)
	defer cancel()
	j, joined, err := g.start(waiting, c.connection, turn)
	if err != nil {
		return nil, err
	}
	if turn.background && j.ID != "" {
		return handle(j, "spawned", joined)
	}
	j = g.await(waiting, c, j, true)
	if asTask && !j.State.Final() {
		c.task = j
	}
	return g.present(ctx, c, j, turn.reply.MaxChars, joined)
}

// start returns the turn's job, which has failed already if the turn is refused.
func (g *Gateway) start(waiting context.Context, conn *connection, turn turnCall) (j *job.Job, joined bool, err error) {
	ctx, cancel := beyond(waiting)
	defer cancel()
	if turn.forkFrom != nil {
		// Copying a large workspace takes longer than a write.
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), 10*time.Minute)
		defer cancel()
	}
	submission := turn.submission(conn)
	if turn.forkFrom != nil {
		submission.Fork = func(ctx context.Context, uid string) (*job.Conversation, error) {
			return g.copyForFork(ctx, *turn.forkFrom, &submission, uid)
		}
	}
	err = authorize(conn, turn)
	if err == nil {
		j, joined, err = g.broker.Submit(ctx, submission)
	}
	switch {
	case errors.Is(err, broker.ErrRequestIDReused), errors.Is(err, broker.ErrForkExists):
		return nil, false, err
	case errors.Is(err, store.ErrUncertain) && j != nil:
		j.Result.Notes = []string{"The store has not confirmed this job, so it may or may not run: look it up before you send it again."}
	case err != nil:
		slog.InfoContext(ctx, "turn refused", "caller", conn.caller.ID, "error", err)
		refused := submission.Draft(ctx)
		refused.ID = ""
		refused.IdempotencyKey = ""
		refused.State = job.Failed
		refused.Result.Error = job.AsError(err, job.StoreError)
		g.onRefusal(ctx, refused)
		return refused, false, nil
	}
	trace.SpanFromContext(ctx).SetAttributes(telemetry.JobID(j.ID))
	return j, joined, nil
}

func (t turnCall) submission(conn *connection) broker.Submission {
	caller := conn.caller
	// All that decides what the turn does. How the call waits is no part of it.
	t.request.Access = caller.Repos
	t.request.NeedsIsolation = caller.Guest
	request := t.request
	request.Client.Profile = ""
	digest := sha256.New()
	_ = json.NewEncoder(digest).Encode([]any{t.agent, t.contextID, t.createNew, t.forkFrom, request}) // plain data
	_, _ = io.WriteString(digest, t.prompt)
	t.request.Prompt = job.TextPrompt(t.prompt)
	return broker.Submission{
		Conversation: job.Address{Caller: caller.ID, Agent: t.agent, ID: cmp.Or(t.contextID, uuid.NewString())},
		Request:      t.request, CreateNew: t.createNew,
		CallerName: caller.Name, Slots: caller.Slots, DailyTokens: caller.DailyTokens,
		Idempotency: broker.Idempotency{
			Fingerprint: hex.EncodeToString(digest.Sum(nil)[:16]), NamesConversation: t.contextID != "",
			Requester: conn.requester,
			Blocks:    !t.background && (t.reply.WaitS == nil || *t.reply.WaitS > 0),
		},
	}
}

// authorize says why the caller may not ask for a turn.
func authorize(conn *connection, turn turnCall) error {
	switch {
	case !conn.caller.MayUse(turn.agent):
		return &job.Error{Code: job.ForbiddenAgent}
	case turn.request.Permission.Exceeds(conn.caller.Ceiling):
		return job.Errorf(job.ForbiddenPermission, "you may ask for at most %s", conn.caller.Ceiling)
	case conn.client.Depth >= int(conn.settings.MaxDepth):
		return job.Errorf(job.QuotaExceeded, "agents have called each other %d deep, which is the limit (SHIM_MAX_DEPTH): do this step yourself", conn.client.Depth)
	}
	return nil
}

// present gives a job as the tool that began it does.
func (g *Gateway) present(ctx context.Context, c *call, j *job.Job, maxChars *float64, joined bool) (*mcp.CallToolResult, error) {
	g.deliver(ctx, c.connection, j)
	switch {
	case j.Request.Kind == job.KindReview && j.State == job.Completed:
		return g.presentReview(ctx, j)
	case j.Request.Kind == job.KindPush && j.State.Final():
		return g.presentPush(ctx, j)
	case !j.Request.Kind.IsOneShot() && j.Request.Kind != job.KindPush:
		result := g.describeTurn(ctx, c.connection, j, maxChars, c.ignoredHint())
		result.Joined = joined
		return jsonResult(result)
	case !j.State.Final():
		return handle(j, "running", joined)
	}
	result, err := g.plainAnswer(ctx, c.connection, j, maxChars)
	if err == nil && joined {
		result.Meta = mcp.Meta{"joined": true}
	}
	return result, err
}

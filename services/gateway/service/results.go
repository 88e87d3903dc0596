package service

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/budget"
)

const (
	runningHint  = "The turn goes on: call wait_for_job with its jobId."
	questionHint = "The turn waits: ask your user unless you know, and call answer_job with its jobId, input_id and the answer."
	approvalHint = "The turn waits: call answer_job with its jobId, input_id and allow."
	inPersonHint = "Only a person can allow this, with `agentshim jobs answer %s` or in the console. Then call wait_for_job."
	cutHint      = "The answer was cut: for the rest, call read_job with job_id %q and offset %d."
	copyHint     = "The changes are in a private copy of %s: to put them there, call apply_changes with job_id %q."
	deniedHint   = "The permission %s refused %d tool calls; if they are needed, ask again with a higher permission."

	maxAnswerHintChars = 2000
)

// Results presents the outcomes of jobs. Its methods take a job that Jobs or Turns has returned for the same connection.
type Results struct {
	broker *broker.Broker
	blobs  blob.Store
}

// Deliver presents a job as its kind demands, and records that its outcome has been handed over.
func (r *Results) Deliver(ctx context.Context, conn Connection, j *job.Job, limits Limits) (Reply, error) {
	r.markDelivered(ctx, conn, j)
	size := pageSizeOf(conn, limits.MaxChars)
	kind := j.Request.Kind
	switch {
	case kind == job.KindTurn || j.Awaits() != nil:
		return Reply{Turn: new(r.turn(ctx, j, size))}, nil
	case kind == job.KindBestOf:
		best, err := r.bestOf(ctx, j, size)
		return Reply{BestOf: best}, err
	case !j.State.Final():
		return Reply{Handle: handleOf(j, api.StatusRunning)}, nil
	case kind == job.KindPush:
		pushed, err := r.workersResult(ctx, j)
		return Reply{Push: pushed}, err
	case kind == job.KindApply:
		applied, err := r.workersResult(ctx, j)
		return Reply{Applied: applied}, err
	case kind == job.KindReview && j.State == job.Completed:
		review, err := r.review(ctx, j)
		return Reply{Review: &review}, err
	default:
		answer, err := r.answer(ctx, conn, j, size)
		return Reply{Answer: &answer}, err
	}
}

// Turn presents a job of any kind as a turn, and does not count as delivery. It fails if the answer cannot be read.
func (r *Results) Turn(ctx context.Context, memory *budget.Reservation, conn Connection, j *job.Job) (api.Turn, error) {
	return r.readTurn(ctx, memory, j, pageSizeOf(conn, conn.Defaults.MaxChars))
}

// markDelivered must be called before an outcome is handed over. A call with no request ID joins an earlier one
// whose outcome has not been delivered, so this makes the same call again a new turn.
// It counts only for the program that asked for the job: a person who watches says nothing about what that program got.
func (r *Results) markDelivered(ctx context.Context, conn Connection, j *job.Job) {
	if ctx.Err() != nil || !conn.requested(j) {
		return
	}
	if err := r.broker.MarkDelivered(ctx, j); err != nil {
		slog.WarnContext(ctx, "the same call again will get this outcome again", "job_id", j.ID, "error", err)
	}
}

// turn is awaitTurn that reports an unreadable answer in RawError.
func (r *Results) turn(ctx context.Context, j *job.Job, size pageSize) api.Turn {
	turn, err := r.awaitTurn(ctx, j, size)
	if err != nil {
		return turnWithoutAnswer(j, err)
	}
	return turn
}

func turnWithoutAnswer(j *job.Job, cause error) api.Turn {
	turn := turnOf(j, api.TextPage{})
	turn.RawError = cmp.Or(turn.RawError, new(cause.Error()))
	return turn
}

// awaitTurn is readTurn that waits for its memory. Its result is for a tool's caller, who is told how to apply a copy's changes.
func (r *Results) awaitTurn(ctx context.Context, j *job.Job, size pageSize) (api.Turn, error) {
	turn, err := reserving(ctx, func(memory *budget.Reservation) (api.Turn, error) { return r.readTurn(ctx, memory, j, size) })
	if err != nil && job.AsError(err, "").Code == job.Busy {
		return api.Turn{}, unreadable(err, "job %s has ended, but its answer", j.ID)
	}
	if turn.CopyOf != "" && len(turn.ChangedFiles) > 0 {
		turn.Hint = strings.TrimSpace(fmt.Sprintf(copyHint, turn.CopyOf, j.ID) + " " + turn.Hint)
	}
	return turn, err
}

func (r *Results) readTurn(ctx context.Context, memory *budget.Reservation, j *job.Job, size pageSize) (api.Turn, error) {
	page, err := textRange{size: size}.readText(ctx, memory, r.blobs, j.Result.Output)
	if err != nil && j.Result.Error == nil { // the job's own error matters more
		return api.Turn{}, unreadable(err, "the turn ran, but its answer")
	}
	return turnOf(j, page), nil
}

func (r *Results) answer(ctx context.Context, conn Connection, j *job.Job, size pageSize) (Answer, error) {
	if j.Request.Kind == job.KindBestOf {
		best, err := r.bestOf(ctx, j, size)
		return Answer{BestOf: best}, err
	}
	if j.State != job.Completed {
		return Answer{Failure: new(statusOf(conn, j, job.Progress{}))}, nil
	}
	turn, err := r.awaitTurn(ctx, j, size)
	if err != nil {
		return Answer{}, err
	}
	answer := Answer{Text: turn.Output}
	if strings.TrimSpace(turn.Output) == "" && turn.NextOffset == 0 {
		answer.Text = "(empty response)"
	}
	hint := turn.Hint
	if turn.RawError != nil {
		hint = *turn.RawError + ". " + hint
	}
	if v := turn.Verification; v != nil {
		hint = strings.TrimSpace(fmt.Sprintf("`%s` has passed. %s", job.OneLine(v.Command, maxAskedChars), hint))
	}
	if hint != "" {
		answer.Text += "\n\n[agentshim] " + job.OneLine(hint, maxAnswerHintChars)
	}
	if turn.Structured != nil { // a client may show only this, so it has to say all that the text does
		answer.Structured = &api.StructuredAnswer{Structured: turn.Structured, JobID: j.ID, Hint: hint}
	}
	return answer, nil
}

func (r *Results) review(ctx context.Context, j *job.Job) (api.ReviewResult, error) {
	review := api.ReviewResult{JobID: j.ID, Hint: strings.Join(j.Result.Notes, " ")}
	output, err := r.wholeOutput(ctx, j)
	if err == nil {
		err = json.Unmarshal([]byte(output), &review)
	}
	if err != nil {
		return api.ReviewResult{}, unreadable(err, "job %s has its findings, but they", j.ID)
	}
	return review, nil
}

// workersResult returns the JSON that the worker has made of a job without an agent.
func (r *Results) workersResult(ctx context.Context, j *job.Job) (json.RawMessage, error) {
	if j.Result.Error != nil {
		return nil, j.Result.Error
	}
	output, err := r.wholeOutput(ctx, j)
	return json.RawMessage(output), err
}

// wholeOutput returns an answer that is JSON, with the memory to decode it and to encode it again.
func (r *Results) wholeOutput(ctx context.Context, j *job.Job) (string, error) {
	if _, err := budget.Reserve(ctx, (2+replyCopies)*j.Result.Output.Size()); err != nil {
		return "", err
	}
	return j.Result.Output.Read(ctx, r.blobs)
}

// turnOf describes a job, with the first page of its output.
func turnOf(j *job.Job, page api.TextPage) api.Turn {
	next := *cmp.Or(page.NextOffset, new(0))
	turn := api.Turn{
		State:        string(j.State),
		ContextID:    contextIDOf(j),
		SessionID:    nullIfZero(j.Result.SessionID),
		Output:       page.Text,
		DurationS:    durationOf(j),
		JobID:        j.ID,
		Turn:         j.Turn,
		Model:        j.Result.Model,
		Usage:        usageOf(j),
		ChangedFiles: changedFiles(j),
		CopyOf:       j.Result.Origin,
		Denied:       j.Result.Denied,
		Hint:         hintOf(j, next),
		NextOffset:   next,
		TraceID:      traceIDOf(j),
		Resumed:      j.Resumption.Count,
		Verification: j.Result.Verification,
		Input:        InputOf(j),
	}
	if !j.State.Final() {
		turn.State = api.StatusRunning
	}
	if turn.Input != nil {
		turn.State = api.StateWaiting
		turn.Agent = j.Conversation.Agent
	}
	if len(j.EarlierAgents) > 0 {
		turn.Agent = j.Conversation.Agent
	}
	if j.Result.Error != nil {
		turn.RawError = new(j.Result.Error.Error())
	}
	isJSON := j.Request.Schema != "" || !j.Request.Kind.UsesModel()
	if isJSON && j.State == job.Completed && next == 0 && json.Valid([]byte(page.Text)) {
		turn.Structured = json.RawMessage(page.Text)
	}
	return turn
}

// durationOf returns the seconds from a job's acceptance to its end, or until now, to the millisecond.
func durationOf(j *job.Job) float64 {
	if j.AcceptedAt.IsZero() {
		return 0
	}
	end := j.EndedAt
	if !j.State.Final() {
		end = time.Now()
	}
	return math.Round(end.Sub(j.AcceptedAt).Seconds()*1000) / 1000
}

// hintOf says what else the caller has to know or do. nextOffset is 0 unless the answer was cut.
func hintOf(j *job.Job, nextOffset int) string {
	hints := slices.Clone(j.Result.Notes)
	switch input := j.Awaits(); {
	case input != nil && input.Kind == job.Question:
		hints = append(hints, questionHint)
	case input != nil && needsPerson(input):
		hints = append(hints, approvalHint, fmt.Sprintf(inPersonHint, j.ID))
	case input != nil:
		hints = append(hints, approvalHint)
	case !j.State.Final():
		hints = append(hints, runningHint)
	}
	if nextOffset > 0 {
		hints = append(hints, fmt.Sprintf(cutHint, j.ID, nextOffset))
	}
	hasNarrowRemedy := func(denial job.Denial) bool { return denial.Tool == job.SandboxTool }
	// An interactive turn's caller has refused the calls, or could not have allowed them.
	if denied := len(j.Result.Denied); denied > 0 && !j.Request.Interactive && !slices.ContainsFunc(j.Result.Denied, hasNarrowRemedy) {
		hints = append(hints, fmt.Sprintf(deniedHint, j.Request.Permission, denied))
	}
	hints = slices.DeleteFunc(hints, func(hint string) bool { return hint == "" })
	return strings.Join(hints, " ")
}

package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

// turnResult is what send_message returns. The first six fields are always there.
type turnResult struct {
	State     string  `json:"state"`
	ContextID string  `json:"contextId"`
	SessionID *string `json:"sessionId"`
	Output    string  `json:"output"`
	RawError  *string `json:"rawError"`
	DurationS float64 `json:"durationS"`

	Agent        string          `json:"agent,omitempty"`
	JobID        string          `json:"jobId,omitempty"`
	Turn         int             `json:"turn,omitempty"`
	Model        string          `json:"model,omitempty"`
	Usage        job.Usage       `json:"usage,omitzero"`
	ChangedFiles []string        `json:"changedFiles,omitzero"`
	Denied       []job.Denial    `json:"denied,omitempty"`
	Structured   json.RawMessage `json:"structuredOutput,omitempty"`
	Hint         string          `json:"hint,omitempty"`
	NextOffset   int             `json:"nextOffset,omitempty"`
	TraceID      string          `json:"traceId,omitempty"`
	Joined       bool            `json:"joined,omitempty"`
	// unreadable says that the answer exists, and could not be read.
	unreadable bool
}

func (g *Gateway) describeTurn(ctx context.Context, conn *connection, j *job.Job, maxChars *float64, hints ...string) turnResult {
	result := turnResult{
		State: string(j.State), ContextID: j.Conversation.ID, JobID: j.ID, Turn: j.Turn, Model: j.Result.Model,
		SessionID: orNull(j.Result.SessionID), Usage: j.Result.Usage, Denied: j.Result.Denied, ChangedFiles: changedFiles(j),
		TraceID: telemetry.TraceID(telemetry.Extract(ctx, j.Trace)),
	}
	if j.Request.Kind.IsOneShot() {
		result.ContextID = ""
	}
	if j.Result.Error != nil {
		result.RawError = new(j.Result.Error.Error())
	}
	ended := j.EndedAt
	if !j.State.Final() {
		result.State = "running"
		ended = time.Now()
		hints = append(hints, "The turn goes on: call wait_for_job with its jobId.")
	}
	if !j.AcceptedAt.IsZero() {
		result.DurationS = math.Round(ended.Sub(j.AcceptedAt).Seconds()*1000) / 1000
	}
	output, err := j.Result.Output.Read(ctx, g.blobs)
	if err != nil && result.RawError == nil {
		result.unreadable = true
		result.RawError = new(job.Errorf(job.StoreError, "the turn ran, but its answer cannot be read now: %v", err).Error())
	}
	if result.Output, result.NextOffset = conn.page(output, 0, maxChars); result.NextOffset > 0 {
		hints = append(hints, cutHint(j.ID, result.NextOffset))
	}
	if j.Request.Schema != "" && j.State == job.Completed && result.NextOffset == 0 && json.Valid([]byte(output)) {
		result.Structured = json.RawMessage(output)
	}
	if len(j.Result.Denied) > 0 {
		hints = append(hints, fmt.Sprintf("The permission %s refused %d tool calls; if they are needed, ask again with a higher permission.",
			j.Request.Permission, len(j.Result.Denied)))
	}
	result.Hint = strings.Join(slices.DeleteFunc(slices.Concat(j.Result.Notes, hints), func(hint string) bool { return hint == "" }), " ")
	return result
}

func cutHint(jobID string, offset int) string {
	return fmt.Sprintf("The answer was cut: for the rest, call read_job with job_id %q and offset %d.", jobID, offset)
}

// page returns as much of text, from a character offset on, as fits one reply. The next offset
// is 0 if nothing follows.
func (conn *connection) page(text string, offset int, maxChars *float64) (page string, next int) {
	rest := text[len(job.CutChars(text, offset)):]
	page = job.CutBytes(rest, max(int(conn.settings.MaxReplyBytes), utf8.UTFMax))
	if maxChars != nil {
		page = job.CutChars(page, int(min(*maxChars, math.MaxInt32)))
	}
	if len(page) == len(rest) {
		return page, 0
	}
	return page, offset + utf8.RuneCountInString(page)
}

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// changedFiles is nil where they are not known, and else a list, even an empty one.
func changedFiles(j *job.Job) []string {
	if j.Result.Changes == nil {
		return nil
	}
	return append([]string{}, j.Result.Changes.Files...)
}

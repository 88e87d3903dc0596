package run

import (
	"context"
	"log/slog"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

// Report is what has come of a job. The runners only write to it: no step learns from it what another has done.
type Report struct {
	// Outcome lacks its State, which follows from Err. Its Result.Error is set if the job's work could not be saved.
	Outcome broker.Outcome
	// Err is why the job failed, or nil.
	Err error
	// PromptSent says that the prompt may have reached a CLI, so that no other worker may run the job.
	PromptSent bool
	Measured   telemetry.Turn

	blobs blob.Store
	// notes go after the agent's own, in the outcome.
	notes []string
	// newChains has the first blob of each chain that the job began afresh.
	newChains []*blob.Ref
	onClose   func(context.Context)
}

// Committed deletes the chains that the job has replaced. It may be called only once the outcome is committed,
// since the stored checkpoint refers to them until then.
func (r *Report) Committed(ctx context.Context) {
	for _, first := range r.newChains {
		if err := r.blobs.DeleteBefore(ctx, first); err != nil {
			slog.WarnContext(ctx, "old packs stay until the next compaction", "error", err)
		}
	}
}

// Close does the clearing up that the answer should not wait for. It is called last, whether or not the commit succeeded.
func (r *Report) Close(ctx context.Context) {
	if r.onClose != nil {
		r.onClose(ctx)
	}
}

// note adds a sentence for the caller to the job's result.
func (r *Report) note(sentence string) { r.notes = append(r.notes, sentence) }

func (r *Report) setPromptSent(cli readyCLI) {
	r.PromptSent = true
	r.Measured.Start = string(cli.origin)
}

func (r *Report) setAnswer(a answer) {
	r.Outcome.Output = a.output
	r.Outcome.Result = a.result
	r.Outcome.Events = a.events
	r.Measured.InCLI = a.duration
}

func (r *Report) setSavedTurn(saved savedTurn) {
	r.Outcome.Checkpoint = &saved.checkpoint
	r.Outcome.Result.SessionID = saved.checkpoint.SessionID // This is an earlier session's if the turn was taken out.
	r.Outcome.Result.Changes = saved.changes
	r.Outcome.Result.Error = saved.failure
	r.Measured.CheckpointBytes += saved.bytes
	for _, first := range saved.replaced {
		if first != nil {
			r.newChains = append(r.newChains, first)
		}
	}
}

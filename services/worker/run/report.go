package run

import (
	"context"
	"slices"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/telemetry"
)

// Report is what has come of a job. The runners only write to it: no step learns from it what another has done.
type Report struct {
	// Outcome lacks its State, which follows from Err. Its Result.Error is set if the job's work could not be saved.
	Outcome broker.Outcome
	// Err is why the job failed, or nil.
	Err error
	// Move is set in place of an outcome if the turn is to go on in another process.
	Move *broker.Move
	// PromptSent says that the prompt may have reached a CLI, so that no other worker may run the job as it was claimed.
	PromptSent bool
	Measured   telemetry.Turn

	// notes go after the agent's own, in the outcome.
	notes []string
	// copied is the user's directory that the job has a copy of.
	copied  string
	onClose func(context.Context)
}

// Close does the clearing up that the answer should not wait for. It is called last, whether or not the commit succeeded.
func (r *Report) Close(ctx context.Context) {
	if r.onClose != nil {
		r.onClose(ctx)
	}
}

// note adds a sentence for the caller to the job's result.
func (r *Report) note(sentence string) {
	if !slices.Contains(r.notes, sentence) {
		r.notes = append(r.notes, sentence)
	}
}

func (r *Report) setPromptSent(cli readyCLI) {
	r.PromptSent = true
	r.Measured.Start = string(cli.origin)
}

func (r *Report) setAnswer(a answer) {
	r.Outcome.Ran = true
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
}

package job

import (
	"fmt"
	"strings"
	"time"
)

// Step is how far an unfinished turn has come: all that another process needs to go on with it.
type Step struct {
	// Checkpoint is what the conversation's would be if the turn ended here. It is nil until the turn's first save.
	Checkpoint *Checkpoint `json:"checkpoint,omitempty"`
	// HasPrompt says that the checkpoint's transcript holds this turn, so that the prompt is not sent again.
	HasPrompt bool `json:"hasPrompt,omitempty"`
	// Changes is what the turn has done to its files up to the checkpoint. It is nil where that is not known.
	Changes *Changes `json:"changes,omitempty"`
	// Closed says that the checkpoint was taken once the turn's processes had ended, and so has all that they did.
	Closed bool `json:"closed,omitempty"`
	// Compacted says that a save has failed or begun a new chain, so that the packs of earlier steps may no longer be needed.
	Compacted bool `json:"compacted,omitempty"`
	// Start is git's hash of the files as the turn found them. Head is the commit that a folder of the user's had checked out
	// at the last step. Each is empty if it is not known.
	Start string `json:"start,omitempty"`
	Head  string `json:"head,omitempty"`

	// Calls are the tool calls whose results the checkpoint's transcript lacks, oldest first.
	// MoreCalls counts the earlier ones for which the list has no room.
	Calls     []Call `json:"calls,omitempty"`
	MoreCalls int    `json:"moreCalls,omitempty"`
	// Gated says that no tool could start before its call was stored here.
	Gated bool `json:"gated,omitempty"`

	// Events are the turn's events so far, in order.
	Events []EventPart `json:"events,omitempty"`
	Usage  Usage       `json:"usage,omitzero"`
	// Elapsed is how much of the job's timeout is used up.
	Elapsed time.Duration `json:"elapsed,omitempty"`
	// Notes are for the job's result.
	Notes []string `json:"notes,omitempty"`
}

// Call is a tool call, as the model has made it.
type Call struct {
	Tool string `json:"tool"`
	// Input is the start of the call's arguments, or its subject.
	Input string `json:"input,omitempty"`
	// Finished says that the checkpoint's files have all that the call did. Otherwise it may have run, in whole or in part.
	Finished bool `json:"finished,omitempty"`
}

// EventPart is a run of a job's events, as EncodeEvents writes them.
type EventPart struct {
	Count int  `json:"count"`
	Lines Text `json:"lines"`
}

// EventTexts returns the stored events in order. A nil step has none.
func (s *Step) EventTexts() []Text {
	if s == nil {
		return nil
	}
	var texts []Text
	for _, part := range s.Events {
		texts = append(texts, part.Lines)
	}
	return texts
}

// EventCount returns how many events are stored. A nil step has none.
func (s *Step) EventCount() int {
	if s == nil {
		return 0
	}
	count := 0
	for _, part := range s.Events {
		count += part.Count
	}
	return count
}

// DescribeCalls tells an agent of the calls that its conversation does not show the results of. It returns "" if there are none.
// rolledBack says that the files are those of the checkpoint, whatever was written after it.
func (s *Step) DescribeCalls(rolledBack bool) string {
	var finished, cutOff strings.Builder
	for _, call := range s.Calls {
		list := &cutOff
		if call.Finished {
			list = &finished
		}
		fmt.Fprintf(list, "\n- %s: %s", call.Tool, call.Input)
	}

	var paragraphs []string
	if finished.Len() > 0 {
		paragraphs = append(paragraphs,
			"These tool calls, yours or a sub-agent's, have finished, and what they did stays done. Do not repeat them:"+finished.String())
	}
	if cutOff.Len() > 0 {
		files := "The files are as they left them."
		if rolledBack {
			files = "The files were put back to your last saved step, so they may lack what these calls wrote. " +
				"Whatever they did outside the workspace stays done."
		}
		paragraphs = append(paragraphs, "These tool calls were cut off, and may have run in whole or in part. "+files+
			" Check their effect before you repeat any:"+cutOff.String())
	}
	if s.MoreCalls > 0 {
		paragraphs = append(paragraphs, fmt.Sprintf("%d earlier calls, which are not listed, may have run too.", s.MoreCalls))
	}
	return strings.Join(paragraphs, "\n\n")
}

// Interruption says why a turn that had begun was without a process.
type Interruption string

// The interruptions of a turn.
const (
	// Crashed is for a worker that fell silent. Only then is the work since the last step unknown.
	Crashed Interruption = "crash"
	// Drained is for a worker that was shut down.
	Drained Interruption = "drain"
	// CutOff is for a worker that lost touch with the store, and had no way to hold its CLI still.
	CutOff Interruption = "outage"
	// Throttled is for a rate limit that the turn has waited out.
	Throttled Interruption = "rate_limit"
	// FellBack is for a turn that another agent goes on with.
	FellBack Interruption = "fallback"
	// Waiting is for a turn that has given its slot back while it waited for its caller.
	Waiting Interruption = "waiting"
	// Steered is for a CLI that takes a message in mid-turn only by being started again.
	Steered Interruption = "steer"
)

// Describe completes the sentence "The turn was interrupted because".
func (i Interruption) Describe() string {
	switch i {
	case Drained:
		return "its worker was shut down"
	case CutOff:
		return "its worker lost touch with the store"
	case Throttled:
		return "the model API asked for a wait"
	case FellBack:
		return "the last agent reached its rate limit"
	case Waiting:
		return "it waited for an answer"
	case Steered:
		return "a message had to be delivered"
	}
	return "its worker was lost"
}

// Resumption is what a job knows of its turn's interruptions. It is zero until the first.
type Resumption struct {
	// Cause is that of the latest interruption.
	Cause Interruption `json:"cause,omitempty"`
	// Count is how often the turn has gone on in another process.
	Count int `json:"count,omitempty"`
	// Crashes counts the interruptions whose cause was Crashed.
	Crashes int `json:"crashes,omitempty"`
	// KeptEvents is how many events outlasted the latest crash. The events that follow take the numbers of those that were lost.
	KeptEvents int `json:"keptEvents,omitempty"`
}

// OnWorkerLost says what becomes of a turn whose worker is lost. Empty means ContinueTurn.
type OnWorkerLost string

// The values of on_worker_lost.
const (
	ContinueTurn OnWorkerLost = "continue"
	FailTurn     OnWorkerLost = "fail"
)

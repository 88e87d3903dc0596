package recap

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
)

// These bound one turn, so that even the longest leaves room for another.
const (
	maxTextBytes = 6 << 10
	maxCalls     = 40
	maxCallChars = 200
)

const cutMark = " […] "

// turnReader tells of jobs that have ended.
type turnReader struct {
	blobs blob.Store
	// eventRoom is how many more bytes of events it reads. A turn whose events exceed that has no calls.
	eventRoom int64
}

func (r *turnReader) read(ctx context.Context, j *job.Job) (job.RecapTurn, error) {
	turn := job.RecapTurn{Agent: j.Conversation.Agent}
	if j.State != job.Completed && j.Result.Error != nil {
		turn.Error = j.Result.Error.Code
	}
	var promptErr, answerErr error
	turn.Prompt, promptErr = readPrompt(ctx, r.blobs, j.Request.Prompt)
	turn.Answer, answerErr = readEnds(ctx, r.blobs, j.Result.Output)
	return turn, errors.Join(promptErr, answerErr, r.readCalls(ctx, &turn, j.Result.EventTexts()))
}

func (r *turnReader) readCalls(ctx context.Context, turn *job.RecapTurn, events []job.Text) error {
	for _, text := range events {
		r.eventRoom -= text.Size()
	}
	if r.eventRoom < 0 {
		return nil
	}
	for _, text := range events {
		decoder := json.NewDecoder(text.Open(ctx, r.blobs))
		for {
			var event job.Event
			err := decoder.Decode(&event)
			if errors.Is(err, io.EOF) {
				break
			}
			if err != nil {
				return err
			}
			addCall(turn, event)
		}
	}
	return nil
}

// Unfinished tells of a turn that has come as far as those events.
func Unfinished(ctx context.Context, blobs blob.Store, j *job.Job, events []job.Event) *job.RecapTurn {
	turn := &job.RecapTurn{Agent: j.Conversation.Agent, Answer: cutMiddle(job.AgentText(events))}
	prompt, err := readPrompt(ctx, blobs, j.Request.Prompt)
	if err != nil {
		prompt = j.Request.Preview // the next agent is sent the prompt itself too
	}
	turn.Prompt = prompt
	for _, event := range events {
		addCall(turn, event)
	}
	return turn
}

// addCall adds an event to the turn's calls, if it is a tool call or a refusal of one.
func addCall(turn *job.RecapTurn, event job.Event) {
	line := event.Tool + ": " + event.Text
	switch event.Kind {
	case job.EventToolCall:
	case job.EventDenial:
		line = "refused " + line
	default:
		return
	}
	turn.Calls = append(turn.Calls, job.OneLine(line, maxCallChars))
	if len(turn.Calls) > maxCalls {
		turn.Calls = turn.Calls[1:]
		turn.EarlierCalls++
	}
}

func readPrompt(ctx context.Context, blobs blob.Store, prompt job.Prompt) (string, error) {
	return readEnds(ctx, blobs, prompt.Texts()...)
}

// readEnds returns the texts joined, without their middle if they are long. It holds little more than that in memory.
func readEnds(ctx context.Context, blobs blob.Store, texts ...job.Text) (string, error) {
	var kept ends
	for _, text := range texts {
		if _, err := io.Copy(&kept, text.Open(ctx, blobs)); err != nil {
			return "", err
		}
	}
	return cutMiddle(string(kept)), nil
}

// ends keeps the first and the last maxTextBytes of what is written to it.
type ends []byte

func (e *ends) Write(piece []byte) (int, error) {
	kept := append(*e, piece...)
	if len(kept) > 2*maxTextBytes {
		kept = append(kept[:maxTextBytes], kept[len(kept)-maxTextBytes:]...)
	}
	*e = kept
	return len(piece), nil
}

// cutMiddle keeps both ends of a long text, since a request or a conclusion may stand at either.
func cutMiddle(text string) string {
	if len(text) <= maxTextBytes {
		return text
	}
	const half = maxTextBytes / 2
	return strings.ToValidUTF8(text[:half]+cutMark+text[len(text)-half:], "")
}

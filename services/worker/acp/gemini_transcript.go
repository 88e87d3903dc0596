package acp

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/agentshim/agentshim/services/worker/agent"
)

// replayEnd is put last in the history. The CLI replays it to us, but leaves it out of what the
// model sees, as it does all user messages that start with a slash.
const (
	replayEnd   = "/agentshim-replay-end"
	replayEndID = "agentshim-replay-end"
)

const maxTranscriptBytes = 1 << 30

// prepareTranscript rewrites a transcript so that Gemini CLI resumes it correctly. The format is
// the CLI's private one: the adapters' suite shows whether a new version still reads it.
func prepareTranscript(launch agent.Launch) error {
	home, err := os.OpenRoot(launch.Home)
	if err != nil {
		return err
	}
	defer home.Close()
	// The name carries a minute, and session/load buries the history if that is the present one.
	suffix := launch.SessionID[:min(8, len(launch.SessionID))] + ".jsonl"
	name := path.Join(chatsDir, "session-2000-01-01T00-00-"+suffix)
	// Each start leaves a stub under a later name, so the first in order is the conversation.
	found, err := fs.Glob(home.FS(), path.Join(chatsDir, "session-*-"+suffix))
	if err != nil || len(found) == 0 {
		return fmt.Errorf("%w: its transcript is missing", agent.ErrNoSession)
	}
	log, err := agent.ReadRegular(home, found[0], maxTranscriptBytes)
	if err != nil {
		return err
	}
	folded, err := fold(log)
	if err != nil {
		return err
	}
	// The new file is complete before the old ones go.
	if err := errors.Join(launch.WriteFile(name+".new", folded), home.Rename(name+".new", name)); err != nil {
		return err
	}
	stubs, err := fs.Glob(home.FS(), path.Join(chatsDir, "session-*"))
	for _, stub := range stubs {
		if stub != name {
			err = errors.Join(err, home.Remove(stub))
		}
	}
	return err
}

type record = map[string]json.RawMessage

// history is the state that a transcript's lines add up to.
type history struct {
	header   record
	order    []string
	messages map[string]record
}

// fold turns the log into its header and one line for each message. Left as it is, the log gains
// a copy of the whole history at each resume, and the model another copy of each tool result.
func fold(log []byte) ([]byte, error) {
	h := history{header: record{}, messages: map[string]record{}}
	for line := range bytes.Lines(log) {
		var r record
		if json.Unmarshal(line, &r) == nil { // the last line may be torn
			h.apply(r)
		}
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	errs := []error{encoder.Encode(h.header)}
	for _, message := range pairToolCalls(h.list()) {
		errs = append(errs, encoder.Encode(message))
	}
	errs = append(errs, encoder.Encode(object{"id": replayEndID, "timestamp": "2000-01-01T00:00:00.000Z", "type": "user", "content": replayEnd}))
	return out.Bytes(), errors.Join(errs...)
}

func (h *history) apply(r record) {
	switch {
	case r["$rewindTo"] != nil:
		at := max(slices.Index(h.order, string(r["$rewindTo"])), 0)
		for _, id := range h.order[at:] {
			delete(h.messages, id)
		}
		h.order = h.order[:at]
	case r["id"] != nil:
		h.put(r)
	case r["$set"] != nil:
		var fields record
		_ = json.Unmarshal(r["$set"], &fields) // anything else sets nothing
		h.set(fields)
	default:
		h.set(r)
	}
}

func (h *history) set(fields record) {
	var messages []record
	if json.Unmarshal(fields["messages"], &messages) == nil {
		h.order, h.messages = nil, map[string]record{}
		for _, message := range messages {
			h.put(message)
		}
	}
	delete(fields, "messages")
	maps.Copy(h.header, fields)
}

// put replaces an earlier message with the same ID.
func (h *history) put(message record) {
	id := string(message["id"])
	if id == "" || id == `"`+replayEndID+`"` {
		return
	}
	if h.messages[id] == nil {
		h.order = append(h.order, id)
	}
	h.messages[id] = message
}

func (h *history) list() []record {
	messages := make([]record, len(h.order))
	for i, id := range h.order {
		messages[i] = h.messages[id]
	}
	return messages
}

package chaos_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/agentshim/agentshim/tools/scripted"
)

// witness is the model API. It checks each request as it arrives, and keeps what the model has been told.
type witness struct {
	t     *testing.T
	url   string
	model scripted.Model

	mu sync.Mutex
	// newest has, by a turn's note, the newest attempt that has asked the model.
	newest map[string]string
	// latest has, by a conversation's ID, the note of its latest turn that has asked the model.
	latest map[string]string
	// warned has the steps that an attempt was told may have run.
	warned map[run]bool
}

// run is one step in one attempt, which is a CLI process's work on a turn. Attempts sort by their age.
type run struct{ mark, attempt string }

func newWitness(t *testing.T) *witness {
	w := &witness{
		t:      t,
		model:  scripted.Model{Forget: true},
		newest: map[string]string{},
		latest: map[string]string{},
		warned: map[run]bool{},
	}
	server := httptest.NewServer(w)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	w.url = server.URL
	return w
}

func (w *witness) ServeHTTP(response http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // A body that was cut off does not decode.
	var request modelRequest
	if json.Unmarshal(body, &request) == nil {
		w.observe(request)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	w.model.ServeHTTP(response, r)
}

func (w *witness) observe(request modelRequest) {
	notes := request.notes()
	if len(notes) == 0 { // The developers' turns have none.
		return
	}
	for i := 1; i < len(notes); i++ {
		if notes[i] == notes[i-1] {
			w.t.Errorf("run twice: %s is in its conversation twice", notes[i])
		} else if notes[i] < notes[i-1] {
			w.t.Errorf("out of order: %s follows %s in its conversation", notes[i], notes[i-1])
		}
	}

	note := notes[len(notes)-1]
	contextID, _, _ := strings.Cut(note, "/")
	attempt := request.Metadata.Attempt
	w.mu.Lock()
	defer w.mu.Unlock()
	if attempt < w.newest[note] {
		w.t.Errorf("two holders: %s reached the model from attempt %s, after attempt %s had", note, attempt, w.newest[note])
	} else if note < w.latest[contextID] {
		w.t.Errorf("out of order: %s reached the model after %s", note, w.latest[contextID])
	}
	w.newest[note] = max(w.newest[note], attempt)
	w.latest[contextID] = max(w.latest[contextID], note)
	for _, mark := range request.warnings() {
		w.warned[run{mark: mark, attempt: attempt}] = true
	}
}

func (w *witness) wasAsked(note string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.newest[note] != ""
}

func (w *witness) wasWarned(r run) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.warned[r]
}

// modelRequest is a request of the stand-in's, in which each message has one block.
type modelRequest struct {
	Metadata struct {
		Attempt string `json:"user_id"`
	}
	Messages []struct {
		Content [1]struct{ Type, Text string }
	}
}

var (
	notePattern      = regexp.MustCompile(`\[\[note (\S+)\]\]`)
	markPattern      = regexp.MustCompile(`echo ran (\S+/\d+/\d+) `)
	directivePattern = regexp.MustCompile(`\[\[.*?\]\]`)
)

// notes returns those of the conversation's prompts, in order.
func (r modelRequest) notes() []string {
	var notes []string
	for _, message := range r.Messages {
		for _, found := range notePattern.FindAllStringSubmatch(message.Content[0].Text, -1) {
			notes = append(notes, found[1])
		}
	}
	return notes
}

// warnings returns the marks of the commands that the model is told may have run, since its last tool result.
func (r modelRequest) warnings() []string {
	var marks []string
	for _, message := range r.Messages {
		block := message.Content[0]
		if block.Type == "tool_result" {
			marks = nil
		}
		notice := directivePattern.ReplaceAllString(block.Text, "")
		_, cutOff, _ := strings.Cut(notice, "may have run")
		for _, found := range markPattern.FindAllStringSubmatch(cutOff, -1) {
			marks = append(marks, found[1])
		}
	}
	return marks
}

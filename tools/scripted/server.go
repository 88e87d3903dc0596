package scripted

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// Each response reports this usage. InputTokens includes CachedTokens.
const (
	InputTokens  = 100
	CachedTokens = 40
	OutputTokens = 7
)

type object = map[string]any

// api is one vendor's wire format.
type api interface {
	parse(r *http.Request, body []byte) (*Request, error)
	reply(out *stream, request *Request, reply Reply)
	failure(reply Reply) object
}

// Model is an http.Handler. The zero Model is ready, and safe for concurrent use.
type Model struct {
	// Forget keeps it from recording requests.
	Forget bool
	// Interpret, if set, returns the directives for a prompt that is written for a real model.
	Interpret func(prompt string) string

	mu       sync.Mutex
	requests []*Request
}

// Requests returns the requests so far whose last prompt holds marker.
func (m *Model) Requests(marker string) []*Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.requests), func(r *Request) bool { return !strings.Contains(r.Prompt(), marker) })
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var vendor api
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/messages"):
		vendor = anthropic{}
	case strings.HasSuffix(path, "/responses") && r.Method == http.MethodPost:
		vendor = openAI{}
	case strings.HasSuffix(path, "/chat/completions"):
		vendor = chat{}
	case strings.HasSuffix(path, ":streamGenerateContent"):
		vendor = google{}
	case strings.HasSuffix(path, ":generateContent"):
		writeJSON(w, http.StatusOK, googleSideAnswer())
		return
	default:
		http.NotFound(w, r)
		return
	}
	body, _ := io.ReadAll(r.Body) // a cut body fails to parse
	request, err := vendor.parse(r, body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if request.Body = string(body); !m.Forget {
		m.mu.Lock()
		m.requests = append(m.requests, request)
		m.mu.Unlock()
	}
	if last := len(request.Prompts) - 1; m.Interpret != nil && last >= 0 {
		request.Prompts[last] = m.Interpret(request.Prompt())
	}
	respond(w, r, vendor, request)
}

func respond(w http.ResponseWriter, r *http.Request, vendor api, request *Request) {
	reply := Decide(request)
	select {
	case <-time.After(reply.Wait):
	case <-r.Context().Done():
		return
	}
	if reply.Status == 0 {
		vendor.reply(&stream{w: w, r: r}, request, reply)
		return
	}
	if reply.RetryAfter != "" {
		w.Header().Set("Retry-After", reply.RetryAfter)
	}
	writeJSON(w, reply.Status, vendor.failure(reply))
}

func writeJSON(w http.ResponseWriter, status int, value object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // a CLI that has hung up needs no answer
}

// stream writes server-sent events.
type stream struct {
	w http.ResponseWriter
	r *http.Request
}

// event names the event after its type, if it has one.
func (s *stream) event(data object) {
	s.w.Header().Set("Content-Type", "text/event-stream")
	if kind, ok := data["type"]; ok {
		fmt.Fprintf(s.w, "event: %s\n", kind)
	}
	fmt.Fprintf(s.w, "data: %s\n\n", encode(data))
}

// text sends a reply's text in pieces, and reports whether the reply goes on after it.
func (s *stream) text(reply Reply, piece func(string) object) bool {
	for chunk := range slices.Chunk([]rune(reply.Text), 20000) {
		s.event(piece(string(chunk)))
	}
	if reply.Stall {
		_ = http.NewResponseController(s.w).Flush()
		<-s.r.Context().Done()
	}
	return !reply.Stall
}

func encode(value any) string {
	encoded, _ := json.Marshal(value) // only maps, slices and strings come here
	return string(encoded)
}

func newID(prefix string) string { return prefix + rand.Text() }

func bearer(r *http.Request, otherHeader string) string {
	return cmp.Or(r.Header.Get(otherHeader), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
}

// content is a string, or a list of blocks of which some have text.
type content []block

type block struct {
	Type    string  `json:"type"`
	Text    string  `json:"text"`
	Content content `json:"content"`
}

func (c *content) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		*c = content{{Type: "text", Text: text}}
		return nil
	}
	return json.Unmarshal(data, (*[]block)(c))
}

func (c content) text() string {
	texts := make([]string, len(c))
	for i, b := range c {
		texts[i] = b.Text
	}
	return strings.Join(texts, "\n")
}

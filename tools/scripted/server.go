package scripted

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Each response reports this usage. InputTokens includes CachedTokens. One that thinks adds ThoughtTokens.
const (
	InputTokens   = 100
	CachedTokens  = 40
	OutputTokens  = 7
	ThoughtTokens = 5000
)

// BytesPerToken is how the size of a request is reckoned for the context limit.
const BytesPerToken = 4

type object = map[string]any

// api is one vendor's wire format.
type api interface {
	parse(r *http.Request, body []byte) (*Request, error)
	reply(out *stream, request *Request, reply Reply)
	failure(reply Reply) object
}

// adjuster is an api that changes replies before they are sent, and may set the response's headers.
type adjuster interface {
	adjust(request *Request, reply Reply, header http.Header) Reply
}

// sideServer is an api with more endpoints than the model's own. It is offered every request
// first, and reports whether it has responded.
type sideServer interface {
	serveSide(m *Model, w http.ResponseWriter, r *http.Request, body []byte) bool
}

// Model is an http.Handler. The zero Model is ready, and safe for concurrent use.
type Model struct {
	// Forget keeps it from recording requests, so each one counts as a first attempt.
	Forget bool
	// Interpret, if set, returns the directives for a prompt that is written for a real model.
	Interpret func(prompt string) string

	ledger       ledger
	contextLimit atomic.Int64
	refused      atomic.Pointer[string]

	mu       sync.Mutex
	requests []*Request
	attempts map[[sha256.Size]byte]int
}

// LimitContext makes the API refuse requests of more than that many tokens. By default there is no limit.
func (m *Model) LimitContext(tokens int) { m.contextLimit.Store(int64(tokens)) }

// Refuse makes the API refuse, from now on, every request that holds the text, wherever it stands.
func (m *Model) Refuse(text string) { m.refused.Store(&text) }

// Requests returns the requests so far whose last prompt holds marker.
func (m *Model) Requests(marker string) []*Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.requests), func(r *Request) bool { return !strings.Contains(r.Prompt(), marker) })
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w = &meteredResponse{ResponseWriter: w, ledger: &m.ledger}
	body, _ := io.ReadAll(r.Body) // a cut body fails to parse
	for _, vendor := range []api{anthropic{}, openAI{}, google{}, chat{}} {
		if side, ok := vendor.(sideServer); ok && side.serveSide(m, w, r, body) {
			return
		}
	}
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
	default:
		http.NotFound(w, r)
		return
	}
	request, err := vendor.parse(r, body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	m.record(request, r, body)
	respond(w, r, vendor, request, m.decide(request))
}

// record adds to a parsed request what all vendors' have, and keeps it for Requests.
func (m *Model) record(request *Request, r *http.Request, body []byte) {
	request.At = time.Now()
	request.URL = r.URL.String()
	request.Header = r.Header
	request.Body = string(body)
	if m.Forget {
		return
	}
	step := sha256.Sum256(fmt.Append(nil, request.Model, request.whole, request.Prompts, len(request.Results)))
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.attempts == nil {
		m.attempts = map[[sha256.Size]byte]int{}
	}
	request.Attempt = m.attempts[step]
	m.attempts[step]++
	m.requests = append(m.requests, request)
}

func (m *Model) decide(request *Request) Reply {
	tokens := len(request.Body) / BytesPerToken
	if limit := int(m.contextLimit.Load()); limit > 0 && tokens > limit {
		return Reply{Status: http.StatusBadRequest, Tokens: tokens, Limit: limit}
	}
	if text := m.refused.Load(); text != nil && strings.Contains(request.Body, *text) {
		return Reply{Status: http.StatusBadRequest, Poisoned: true}
	}
	if m.Interpret != nil && len(request.Prompts) > 0 {
		request.Prompts[len(request.Prompts)-1] = m.Interpret(request.Prompt())
	}
	return Decide(request)
}

func respond(w http.ResponseWriter, r *http.Request, vendor api, request *Request, reply Reply) {
	if reply.RetryAfter != "" {
		w.Header().Set("Retry-After", reply.RetryAfter)
	}
	if vendor, ok := vendor.(adjuster); ok {
		reply = vendor.adjust(request, reply, w.Header())
	}
	select {
	case <-time.After(reply.Wait):
	case <-r.Context().Done():
		return
	}
	if reply.Status != 0 {
		writeJSON(w, reply.Status, vendor.failure(reply))
		return
	}
	vendor.reply(&stream{w: w, r: r}, request, reply)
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
	if !reply.Stall && !reply.Drop {
		return true
	}
	_ = http.NewResponseController(s.w).Flush()
	if reply.Drop {
		panic(http.ErrAbortHandler)
	}
	<-s.r.Context().Done()
	return false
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

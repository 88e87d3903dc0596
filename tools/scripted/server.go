package scripted

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Every response reports this usage. InputTokens includes CachedTokens. A response that thinks adds ThoughtTokens.
const (
	InputTokens   = 100
	CachedTokens  = 40
	OutputTokens  = 7
	ThoughtTokens = 5000
)

// BytesPerToken converts a request's size to tokens, for the limit that LimitContext sets.
const BytesPerToken = 4

// vendorAPI is one vendor's wire format.
type vendorAPI interface {
	// parse decodes a model request. An error is answered with a 400.
	parse(r *http.Request, body []byte) (*Request, error)
	// writeReply sends a reply that is not an HTTP error.
	writeReply(out *stream, request *Request, reply Reply)
	// errorBody returns the body for a reply that is an HTTP error.
	errorBody(reply Reply) object
}

// adjuster is a vendorAPI with rules or directives of its own. It can change a reply before it is sent,
// and set the response's headers.
type adjuster interface {
	adjust(request *Request, reply Reply, header http.Header) Reply
}

// sideServer is a vendorAPI with other endpoints besides the model's, such as one that counts tokens.
type sideServer interface {
	// serveSide responds if the request is for one of those endpoints, and reports whether it did.
	serveSide(w http.ResponseWriter, r *http.Request, body []byte) bool
}

// Model is an http.Handler that serves all the vendors' APIs. The zero value is ready, and is safe for concurrent use.
type Model struct {
	// Forget turns off the recording of requests. Every request then counts as a first attempt.
	Forget bool
	// Interpret, if set, translates a prompt that was written for a real model into directives.
	Interpret func(prompt string) string

	ledger       ledger
	contextLimit atomic.Int64
	refusedText  atomic.Pointer[string]
	// keyStates holds a KeyState by key.
	keyStates sync.Map

	mu       sync.Mutex
	requests []*Request
	// attempts counts the requests for each step, by a hash of what identifies the step.
	attempts map[[sha256.Size]byte]int
}

// LimitContext makes the API refuse requests of more than that many tokens. By default there is no limit.
func (m *Model) LimitContext(tokens int) { m.contextLimit.Store(int64(tokens)) }

// Refuse makes the API refuse every later request whose body contains the text.
func (m *Model) Refuse(text string) { m.refusedText.Store(&text) }

// Requests returns the requests so far whose last prompt contains marker.
func (m *Model) Requests(marker string) []*Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.requests), func(r *Request) bool { return !strings.Contains(r.Prompt(), marker) })
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w = &meteredResponse{ResponseWriter: w, ledger: &m.ledger}
	body, _ := io.ReadAll(r.Body) // A body that was cut off fails to parse below.
	if m.serveKeyCheck(w, r, body) {
		return
	}
	for _, side := range []sideServer{anthropic{}, openAI{}, google{}} {
		if side.serveSide(w, r, body) {
			return
		}
	}
	vendor := vendorFor(r)
	if vendor == nil {
		http.NotFound(w, r)
		return
	}
	request, err := vendor.parse(r, body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	request.At = time.Now()
	request.URL = r.URL.String()
	request.Header = r.Header
	request.Body = string(body)
	if !m.Forget {
		m.record(request)
	}
	respond(w, r, vendor, request, m.decide(request))
}

// vendorFor returns the API whose model endpoint the request is for, or nil.
func vendorFor(r *http.Request) vendorAPI {
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/messages"):
		return anthropic{}
	case strings.HasSuffix(path, "/responses") && r.Method == http.MethodPost:
		return openAI{}
	case strings.HasSuffix(path, "/chat/completions"):
		return chat{}
	case strings.HasSuffix(path, ":streamGenerateContent"):
		return google{}
	}
	return nil
}

// record sets the request's Attempt, and keeps the request for Requests.
func (m *Model) record(request *Request) {
	stepID := sha256.Sum256(fmt.Append(nil, request.Model, request.unstreamed, request.Prompts, len(request.Results)))
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.attempts == nil {
		m.attempts = map[[sha256.Size]byte]int{}
	}
	request.Attempt = m.attempts[stepID]
	m.attempts[stepID]++
	m.requests = append(m.requests, request)
}

// decide applies what the test has set on the model, and then the prompt's directives.
func (m *Model) decide(request *Request) Reply {
	tokens := len(request.Body) / BytesPerToken
	if limit := int(m.contextLimit.Load()); limit > 0 && tokens > limit {
		return Reply{Status: http.StatusBadRequest, Tokens: tokens, Limit: limit}
	}
	if text := m.refusedText.Load(); text != nil && strings.Contains(request.Body, *text) {
		return Reply{Status: http.StatusBadRequest, Poisoned: true}
	}
	if m.Interpret != nil && len(request.Prompts) > 0 {
		request.Prompts[len(request.Prompts)-1] = m.Interpret(request.Prompt())
	}
	return Decide(request)
}

// respond sends the reply in the vendor's format, after the reply's wait.
func respond(w http.ResponseWriter, r *http.Request, vendor vendorAPI, request *Request, reply Reply) {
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
		writeJSON(w, reply.Status, vendor.errorBody(reply))
		return
	}
	vendor.writeReply(&stream{w: w, r: r}, request, reply)
}

package scripted

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"sync"

	"github.com/agentshim/agentshim/pkg/job"
)

// ledger adds up the usage in the bytes that the API has sent. It shares no code with the key
// proxy's meter, which it is there to check.
type ledger struct {
	mu    sync.Mutex
	total job.Usage
}

// Usage returns all that the API has reported so far, also for side requests and in streams that
// were cut. Input includes cached tokens, and output includes thoughts.
func (m *Model) Usage() job.Usage {
	m.ledger.mu.Lock()
	defer m.ledger.mu.Unlock()
	return m.ledger.total
}

// UsageSince returns what has been reported since Usage returned earlier.
func (m *Model) UsageSince(earlier job.Usage) job.Usage { return minus(m.Usage(), earlier) }

func minus(a, b job.Usage) job.Usage {
	return job.Usage{
		InputTokens:  a.InputTokens - b.InputTokens,
		CachedTokens: a.CachedTokens - b.CachedTokens,
		OutputTokens: a.OutputTokens - b.OutputTokens,
	}
}

// meteredResponse books usage before the client can see it. Each Write must hold a whole event or body.
type meteredResponse struct {
	http.ResponseWriter
	ledger *ledger
	// counts are the latest figures by the vendor's names. Within a response they are running totals.
	counts map[string]int64
}

func (w *meteredResponse) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *meteredResponse) Write(data []byte) (int, error) {
	if bytes.Contains(data, []byte(`"usage`)) {
		w.book(bytes.TrimPrefix(data, []byte("data: ")))
	}
	return w.ResponseWriter.Write(data)
}

func (w *meteredResponse) book(data []byte) {
	var event struct {
		Usage, UsageMetadata object
		Message, Response    struct{ Usage object }
	}
	_ = json.Unmarshal(data, &event) // what is no usage is left empty
	if w.counts == nil {
		w.counts = map[string]int64{}
	}
	before := w.usage()
	for _, usage := range []object{event.Usage, event.UsageMetadata, event.Message.Usage, event.Response.Usage} {
		w.take(usage)
	}
	w.ledger.mu.Lock()
	defer w.ledger.mu.Unlock()
	w.ledger.total.Add(minus(w.usage(), before))
}

func (w *meteredResponse) take(usage object) {
	for name, value := range usage {
		switch value := value.(type) {
		case float64:
			w.counts[name] = int64(value)
		case object:
			w.take(value)
		}
	}
}

func (w *meteredResponse) usage() job.Usage {
	n := w.counts
	anthropicCache := n["cache_read_input_tokens"] + n["cache_creation_input_tokens"]
	googleOutput := n["candidatesTokenCount"] + n["thoughtsTokenCount"]
	return job.Usage{
		InputTokens:  cmp.Or(n["input_tokens"]+anthropicCache, n["prompt_tokens"], n["promptTokenCount"]+n["toolUsePromptTokenCount"]),
		CachedTokens: cmp.Or(n["cache_read_input_tokens"], n["cached_tokens"], n["cachedContentTokenCount"]),
		OutputTokens: cmp.Or(n["output_tokens"], n["completion_tokens"], googleOutput),
	}
}

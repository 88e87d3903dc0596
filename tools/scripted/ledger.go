package scripted

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"sync"

	"github.com/agentshim/agentshim/pkg/job"
)

// ledger adds up the usage that the API has reported, by reading it from the bytes that were sent.
// Tests check the key proxy's meter against it, so the two must share no code.
type ledger struct {
	mu    sync.Mutex
	total job.Usage
}

// Usage returns all the usage that the API has reported so far, including side requests and streams
// that were cut off. Input includes cached tokens, and output includes thinking.
func (m *Model) Usage() job.Usage {
	m.ledger.mu.Lock()
	defer m.ledger.mu.Unlock()
	return m.ledger.total
}

// UsageSince returns the usage that has been reported since an earlier call of Usage.
func (m *Model) UsageSince(earlier job.Usage) job.Usage { return minus(m.Usage(), earlier) }

func minus(a, b job.Usage) job.Usage {
	return job.Usage{
		InputTokens:  a.InputTokens - b.InputTokens,
		CachedTokens: a.CachedTokens - b.CachedTokens,
		OutputTokens: a.OutputTokens - b.OutputTokens,
	}
}

// meteredResponse adds a response's usage to the ledger before the client can see it.
// Each Write must contain a whole event or a whole body.
type meteredResponse struct {
	http.ResponseWriter
	ledger *ledger
	// counts holds the latest token counts under the vendor's own names. Within a response they are running totals.
	counts map[string]int64
}

func (w *meteredResponse) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *meteredResponse) Write(data []byte) (int, error) {
	if bytes.Contains(data, []byte(`"usage`)) {
		w.recordUsage(bytes.TrimPrefix(data, []byte("data: ")))
	}
	return w.ResponseWriter.Write(data)
}

// recordUsage adds to the ledger whatever an event reports beyond the response's earlier events.
func (w *meteredResponse) recordUsage(data []byte) {
	var event struct {
		Usage, UsageMetadata object
		Message, Response    struct{ Usage object }
	}
	_ = json.Unmarshal(data, &event) // Data without usage leaves the fields empty.
	if w.counts == nil {
		w.counts = map[string]int64{}
	}
	before := w.usage()
	for _, usage := range []object{event.Usage, event.UsageMetadata, event.Message.Usage, event.Response.Usage} {
		w.updateCounts(usage)
	}
	w.ledger.mu.Lock()
	defer w.ledger.mu.Unlock()
	w.ledger.total.Add(minus(w.usage(), before))
}

// updateCounts copies every number in a usage object, at any depth, to counts.
func (w *meteredResponse) updateCounts(usage object) {
	for name, value := range usage {
		switch value := value.(type) {
		case float64:
			w.counts[name] = int64(value)
		case object:
			w.updateCounts(value)
		}
	}
}

// usage returns the response's usage so far. Only one vendor's names are present in counts.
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

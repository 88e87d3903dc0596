package keyproxy

import (
	"bufio"
	"encoding/json"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/tmaxmax/go-sse"

	"github.com/agentshim/agentshim/pkg/job"
)

// maxEventBytes bounds one event, or one body that is not streamed. OpenAI's last event repeats
// the whole answer, which no model makes longer than a megabyte.
const maxEventBytes = 16 << 20

// bookFunc takes an increase of a response's usage, and whether that has ended at the limit on output tokens.
type bookFunc func(more job.Usage, cut bool)

// meteredBody is a response's body that books the usage in it, before the client can read that far.
type meteredBody struct {
	io.ReadCloser
	toMeter *io.PipeWriter
}

func newMeteredBody(body io.ReadCloser, book bookFunc) *meteredBody {
	fromBody, toMeter := io.Pipe()
	go func() {
		defer fromBody.Close() // so that the rest of the body passes by
		defer func() {
			if value := recover(); value != nil {
				slog.Error("the key proxy's meter panicked", "panic", value)
			}
		}()
		(&meter{book: book}).read(fromBody)
	}()
	return &meteredBody{ReadCloser: body, toMeter: toMeter}
}

func (b *meteredBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	// These fail only once the meter has stopped. The empty write returns when the meter asks for
	// more, and so has booked what came before.
	_, _ = b.toMeter.Write(into[:n])
	_, _ = b.toMeter.Write(nil)
	return n, err
}

func (b *meteredBody) Close() error {
	_ = b.toMeter.Close() // it never fails
	return b.ReadCloser.Close()
}

// meter reads the usage of one response, in any vendor's format.
type meter struct {
	book bookFunc
	// counts are the latest figures. Every vendor's are running totals, and may come a few at a time.
	counts counts
	booked job.Usage
}

// report is an event or a whole body, reduced to the places where usage and the reason for its end may stand.
type report struct {
	ending
	Usage  json.RawMessage `json:"usage"`
	Google json.RawMessage `json:"usageMetadata"`
	// Message is in Anthropic's first event, and Delta in its last.
	Message struct{ Usage json.RawMessage } `json:"message"`
	Delta   ending                          `json:"delta"`
	// Response is in the last event of OpenAI's Responses API.
	Response struct {
		ending
		Usage json.RawMessage `json:"usage"`
	} `json:"response"`
	Choices    []ending `json:"choices"`
	Candidates []ending `json:"candidates"`
}

// ending has each vendor's name for why a response has ended.
type ending struct {
	Anthropic string                  `json:"stop_reason"`
	Responses struct{ Reason string } `json:"incomplete_details"`
	Chat      string                  `json:"finish_reason"`
	Google    string                  `json:"finishReason"`
}

func (e ending) isCut() bool {
	return e.Anthropic == "max_tokens" || e.Responses.Reason == "max_output_tokens" || e.Chat == "length" || e.Google == "MAX_TOKENS"
}

// read goes by the first byte, since gateways do not all name the content type.
func (m *meter) read(body io.Reader) {
	buffered := bufio.NewReader(body)
	first, err := buffered.Peek(1)
	for err == nil && strings.ContainsRune(" \t\r\n", rune(first[0])) {
		_, _ = buffered.Discard(1) // it has been peeked at
		first, err = buffered.Peek(1)
	}
	switch {
	case err != nil:
	case first[0] == '{' || first[0] == '[':
		m.readJSON(json.NewDecoder(io.LimitReader(buffered, maxEventBytes)), first[0] == '[')
	default:
		m.readEvents(buffered)
	}
}

// readJSON reads one report, or a list of them, which is how Google streams without alt=sse.
func (m *meter) readJSON(decoder *json.Decoder, isList bool) {
	if isList {
		_, _ = decoder.Token() // the bracket has been peeked at
	}
	for decoder.More() {
		var value json.RawMessage
		if decoder.Decode(&value) != nil {
			return
		}
		m.take(value)
	}
}

func (m *meter) readEvents(stream io.Reader) {
	for event, err := range sse.Read(stream, &sse.ReadConfig{MaxEventSize: maxEventBytes}) {
		if err != nil {
			slog.Warn("the rest of a model's response is not counted in the turn's usage", "error", err)
			return
		}
		// Only Chat Completions gives the reason for its end apart from the usage.
		if strings.Contains(event.Data, `"usage`) || strings.Contains(event.Data, `"length"`) {
			m.take([]byte(event.Data))
		}
	}
}

func (m *meter) take(data []byte) {
	var r report
	_ = json.Unmarshal(data, &r) // a field of another type is left empty
	for _, usage := range []json.RawMessage{r.Usage, r.Google, r.Message.Usage, r.Response.Usage} {
		_ = json.Unmarshal(usage, &m.counts) // what is missing or null keeps its earlier figure
	}
	now := m.counts.usage()
	increase := job.Usage{
		InputTokens:  max(now.InputTokens-m.booked.InputTokens, 0),
		CachedTokens: max(now.CachedTokens-m.booked.CachedTokens, 0),
		OutputTokens: max(now.OutputTokens-m.booked.OutputTokens, 0),
	}
	m.booked.Add(increase)
	endings := slices.Concat([]ending{r.ending, r.Delta, r.Response.ending}, r.Choices, r.Candidates)
	m.book(increase, slices.ContainsFunc(endings, ending.isCut))
}

// counts has each vendor's names. A figure that does not fit 32 bits is no real one, and is left out.
type counts struct {
	// Anthropic's input leaves out the cache. That of OpenAI's Responses API, by the same name, includes it.
	Input        uint32       `json:"input_tokens"`
	Output       uint32       `json:"output_tokens"`
	CacheRead    uint32       `json:"cache_read_input_tokens"`
	CacheWritten uint32       `json:"cache_creation_input_tokens"`
	InputDetails inputDetails `json:"input_tokens_details"`
	// Iterations, where Anthropic gives them, are all that is billed. The figures above lack a compaction.
	Iterations []counts `json:"iterations"`

	ChatInput   uint32       `json:"prompt_tokens"`
	ChatOutput  uint32       `json:"completion_tokens"`
	ChatDetails inputDetails `json:"prompt_tokens_details"`

	GoogleInput     uint32 `json:"promptTokenCount"`
	GoogleToolInput uint32 `json:"toolUsePromptTokenCount"`
	GoogleCached    uint32 `json:"cachedContentTokenCount"`
	GoogleOutput    uint32 `json:"candidatesTokenCount"`
	GoogleThoughts  uint32 `json:"thoughtsTokenCount"`
}

type inputDetails struct {
	Cached uint32 `json:"cached_tokens"`
}

// usage takes the greatest where formats overlap, since a gateway may give one figure under two names.
func (c counts) usage() (usage job.Usage) {
	if len(c.Iterations) > 0 {
		for _, iteration := range c.Iterations {
			usage.Add(iteration.usage())
		}
		return usage
	}
	return job.Usage{
		InputTokens:  max(sum(c.Input, c.CacheRead, c.CacheWritten), sum(c.ChatInput), sum(c.GoogleInput, c.GoogleToolInput)),
		CachedTokens: int64(max(c.CacheRead, c.InputDetails.Cached, c.ChatDetails.Cached, c.GoogleCached)),
		OutputTokens: max(sum(c.Output), sum(c.ChatOutput), sum(c.GoogleOutput, c.GoogleThoughts)),
	}
}

func sum(figures ...uint32) (total int64) {
	for _, figure := range figures {
		total += int64(figure)
	}
	return total
}

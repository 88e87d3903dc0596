package keyproxy

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"strings"

	"github.com/aws/smithy-go/eventstream"
	"github.com/tmaxmax/go-sse"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/lines"
)

// maxEventBytes bounds one event, or one body that is not streamed. OpenAI's last event repeats
// the whole answer, which no model makes longer than a megabyte.
const maxEventBytes = 16 << 20

const restNotCounted = "the rest of a model's response is not counted in the turn's usage"

// reading is what one report in a response has added.
type reading struct {
	increase job.Usage
	// cut says that the response has ended at the limit on output tokens.
	cut bool
}

// responseWatch is told of what a response holds, before the CLI gets it.
type responseWatch struct {
	count func(reading)
	// call and end are nil without a gate. end is called when the response is whole, perhaps more than once.
	call func(ToolCall) error
	end  func()
}

var errCallRefused = errors.New("the gate has refused a tool call")

// meteredBody is a response's body that passes each piece through a meter before it returns that
// piece. So the usage of whatever a CLI has read is already counted when its turn ends.
type meteredBody struct {
	io.ReadCloser
	toMeter *io.PipeWriter
}

// newMeteredBody starts a goroutine that tells the watch of the body. It ends when the body is closed.
func newMeteredBody(body io.ReadCloser, watch responseWatch) *meteredBody {
	fromBody, toMeter := io.Pipe()
	go func() {
		defer fromBody.Close() // If the meter stops early, the rest of the body passes without it.
		defer func() {
			if value := recover(); value != nil {
				slog.Error("the key proxy's meter panicked", "panic", value)
			}
		}()
		m := meter{responseWatch: watch, refuse: func() { fromBody.CloseWithError(errCallRefused) }}
		m.read(fromBody)
	}()
	return &meteredBody{ReadCloser: body, toMeter: toMeter}
}

func (b *meteredBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	// These writes fail only once the meter has stopped. The empty one returns when the meter asks
	// for more, which it does only after it has counted what came before.
	_, _ = b.toMeter.Write(into[:n])
	if _, stopped := b.toMeter.Write(nil); errors.Is(stopped, errCallRefused) {
		return 0, stopped
	}
	return n, err
}

func (b *meteredBody) Close() error {
	_ = b.toMeter.Close() // Closing a pipe never fails.
	return b.ReadCloser.Close()
}

// meter reads the usage of one response, in any vendor's format.
type meter struct {
	responseWatch
	// refuse keeps the rest of the response from the CLI.
	refuse func()
	calls  callReader
	// latest are the latest figures. Every vendor's are running totals, and may come a few at a time.
	latest counts
	// counted is the sum of the increases so far.
	counted job.Usage
}

// read tells the formats apart by the first byte, since not all gateways name the content type.
func (m *meter) read(body io.Reader) {
	buffered := bufio.NewReader(body)
	first, err := skipSpace(buffered)
	if err != nil {
		return
	}
	if first == 0 { // Each of Bedrock's messages starts with its length in four bytes, and has less than 16 MiB.
		m.readBedrockEvents(buffered)
		return
	}
	if first != '{' && first != '[' {
		m.readEvents(buffered)
		return
	}
	decoder := json.NewDecoder(io.LimitReader(buffered, maxEventBytes))
	if first == '[' { // Without alt=sse, Google streams a list of reports.
		_, _ = decoder.Token() // This is the bracket, so it cannot fail.
	}
	m.readValues(decoder)
}

// skipSpace returns the first byte that is not white space, and leaves that byte unread.
func skipSpace(reader *bufio.Reader) (byte, error) {
	for {
		b, err := reader.ReadByte()
		if err != nil {
			return 0, err
		}
		if !strings.ContainsRune(" \t\r\n", rune(b)) {
			return b, reader.UnreadByte()
		}
	}
}

func (m *meter) readValues(decoder *json.Decoder) {
	for decoder.More() {
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return
		}
		m.take(value)
		m.calls.ended = true // The CLI need not wait for the end of the stream to act on it.
		m.takeCalls(string(value))
	}
}

func (m *meter) readEvents(stream io.Reader) {
	for event, err := range sse.Read(lines.ToLineEnd(stream), &sse.ReadConfig{MaxEventSize: maxEventBytes}) {
		if err != nil {
			slog.Warn(restNotCounted, "error", err)
			return
		}
		m.takeEvent(event.Data)
	}
}

// readBedrockEvents reads AWS's binary event stream, in which each message wraps one of the vendor's own events.
func (m *meter) readBedrockEvents(stream io.Reader) {
	decoder := eventstream.NewDecoder()
	for {
		message, err := decoder.Decode(io.LimitReader(stream, maxEventBytes), nil)
		if err != nil {
			if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
				slog.Warn(restNotCounted, "error", err)
			}
			return
		}
		var chunk struct{ Bytes []byte }
		_ = json.Unmarshal(message.Payload, &chunk) // An exception has no such field.
		m.takeEvent(string(chunk.Bytes))
	}
}

// takeEvent passes over the events that are only text, which are most, and not worth decoding. The reason for a response's
// end comes with its usage, except in Chat Completions, where "length" comes in an event of its own.
func (m *meter) takeEvent(data string) {
	if strings.Contains(data, `"usage`) || strings.Contains(data, `"length"`) {
		m.take([]byte(data))
	}
	m.takeCalls(data)
}

func (m *meter) takeCalls(data string) {
	if m.call == nil {
		return
	}
	for _, call := range m.calls.take(data) {
		if m.call(call) != nil {
			m.refuse()
			return
		}
	}
	if m.calls.ended {
		m.end()
	}
}

// take counts one report.
func (m *meter) take(data []byte) {
	var r report
	_ = json.Unmarshal(data, &r) // A field of an unexpected type is left empty.
	r.update(&m.latest)
	increase := m.latest.usage().Excess(m.counted)
	m.counted.Add(increase)
	m.count(reading{increase: increase, cut: r.isCut()})
}

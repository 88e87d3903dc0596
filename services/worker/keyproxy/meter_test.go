package keyproxy

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

// Each of these responses reports 100 tokens of input, 40 of them cached, and 7 of output.
var responses = map[string]string{
	"Anthropic, streamed": "event: message_start\n" +
		`data: {"message":{"usage":{"input_tokens":50,"cache_creation_input_tokens":10,"cache_read_input_tokens":40,"output_tokens":1}}}` +
		"\n\n: keep-alive\n\nevent: content_block_delta\n" +
		`data: {"delta":{"text":"\"usage\":{\"output_tokens\":999}"}}` + "\n\nevent: message_delta\n" +
		`data: {"usage":{"input_tokens":null,"output_tokens":7}}` + "\n\n",
	"Anthropic, with a compaction": `{"usage":{"input_tokens":10,"output_tokens":2,"iterations":[` +
		`{"input_tokens":50,"cache_read_input_tokens":40,"output_tokens":5},{"input_tokens":10,"output_tokens":2}]}}`,
	"Responses, streamed": `data: {"response":{"usage":null}}` + "\n\n" +
		`data: {"response":{"usage":{"input_tokens":100,"input_tokens_details":{"cached_tokens":40},"output_tokens":7}}}` + "\n\n",
	"Responses, whole": "\n " + `{"usage":{"input_tokens":100,"input_tokens_details":{"cached_tokens":40},"output_tokens":7}}`,
	"Chat, streamed": `data: {"usage":null}` + "\n\n" +
		`data: {"usage":{"prompt_tokens":100,"prompt_tokens_details":{"cached_tokens":40},"completion_tokens":7}}` + "\n\ndata: [DONE]\n\n",
	"Google, streamed": `data: {"usageMetadata":{"promptTokenCount":100,"candidatesTokenCount":1}}` + "\r\n\r\n" +
		`data: {"usageMetadata":{"promptTokenCount":100,"cachedContentTokenCount":40,"candidatesTokenCount":2,"thoughtsTokenCount":5}}` +
		"\r\n\r\n",
	"Google, as a list": `[{"usageMetadata":{"promptTokenCount":90}},` +
		`{"usageMetadata":{"promptTokenCount":90,"toolUsePromptTokenCount":10,"cachedContentTokenCount":40,"candidatesTokenCount":7}}]`,
}

func addTo(usage *job.Usage) func(reading) { return func(r reading) { usage.Add(r.increase) } }

func TestAResponseThatEndsAtTheLimitIsNoticed(t *testing.T) {
	for event, want := range map[string]bool{
		`{"delta":{"stop_reason":"max_tokens"},"usage":{}}`:                             true,
		`{"response":{"incomplete_details":{"reason":"max_output_tokens"},"usage":{}}}`: true,
		`{"choices":[{"finish_reason":"length"}]}`:                                      true,
		`{"candidates":[{"finishReason":"MAX_TOKENS"}],"usageMetadata":{}}`:             true,
		`{"choices":[{"delta":{"content":"length"},"finish_reason":"stop"}]}`:           false,
	} {
		got := false
		m := meter{responseWatch: responseWatch{count: func(r reading) { got = got || r.cut }}}
		m.read(strings.NewReader("data: " + event + "\n\n"))
		if got != want {
			t.Errorf("cut is %v for %s", got, event)
		}
	}
}

func TestUsageIsCountedBeforeTheClientHasReadItHoweverTheBodyIsSplit(t *testing.T) {
	testenv.SeedRapid(t)
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 400).Draw(t, "size")
		for name, response := range responses {
			var usage job.Usage
			body := newMeteredBody(io.NopCloser(strings.NewReader(response)), responseWatch{count: addTo(&usage)})
			var passed []byte
			for len(passed) < len(response) {
				piece := make([]byte, size)
				n, _ := body.Read(piece)
				passed = append(passed, piece[:n]...)
			}
			if want := (job.Usage{InputTokens: 100, CachedTokens: 40, OutputTokens: 7}); usage != want || string(passed) != response {
				t.Fatalf("%s: counted %+v and passed on %q", name, usage, passed)
			}
			_ = body.Close()
		}
	})
}

func TestACutStreamCountsAsFarAsItCame(t *testing.T) {
	var usage job.Usage
	cut := io.MultiReader(strings.NewReader(responses["Anthropic, streamed"][:200]), iotest.ErrReader(io.ErrUnexpectedEOF))
	body := newMeteredBody(io.NopCloser(cut), responseWatch{count: addTo(&usage)})
	defer body.Close()
	_, err := io.ReadAll(body)
	if want := (job.Usage{InputTokens: 100, CachedTokens: 40, OutputTokens: 1}); usage != want || err == nil {
		t.Errorf("counted %+v, with the error %v", usage, err)
	}
}

func FuzzMeter(f *testing.F) {
	for _, response := range responses {
		f.Add(response)
	}
	f.Fuzz(func(t *testing.T, response string) {
		var m meter
		m.count = func(r reading) {
			more := r.increase
			if min(more.InputTokens, more.CachedTokens, more.OutputTokens) < 0 {
				t.Errorf("%+v was counted", more)
			}
		}
		m.call = func(ToolCall) error { return nil }
		m.end = func() {}
		m.read(strings.NewReader(response))
	})
}

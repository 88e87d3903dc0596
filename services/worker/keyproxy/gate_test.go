package keyproxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/agentshim/agentshim/internal/testenv"
)

// testGate is a Gate with one exchange, which records what it is told.
type testGate struct {
	awaited          []string
	sendErr, callErr error
	// lateErr is what Admit gives once a call has been made.
	lateErr  error
	mu       sync.Mutex
	answered []string
	calls    []ToolCall
	wasWhole bool
}

func (g *testGate) Admit(context.Context) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.calls) > 0 {
		return g.lateErr
	}
	return nil
}

func (g *testGate) Open() Exchange    { return g }
func (g *testGate) Awaited() []string { return slices.Clone(g.awaited) }

func (g *testGate) Send(_ context.Context, answered []string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.answered = answered
	return g.sendErr
}

func (g *testGate) Call(_ context.Context, call ToolCall) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.calls = append(g.calls, call)
	return g.callErr
}

func (g *testGate) End(whole bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.wasWhole = whole
}

// ask sends a request through a gate, and returns as much of the response as came.
func ask(t *testing.T, gate *testGate, api http.HandlerFunc) string {
	proxy, client := startTurn(t, api)
	client.SetGate(gate)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, proxy.URL+"/v1/messages", strings.NewReader("{}"))
	testenv.Must(t, err)
	request.Header = bearer(standIn)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func events(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

func TestNoVendorsCallReachesTheCLIUnlessTheGateLetsIt(t *testing.T) {
	captureLog(t)
	const input = `{"command":"ls"}`
	for name, test := range map[string]struct {
		before, completing, after string
		want                      ToolCall
	}{
		"Anthropic": {
			before: events(
				`{"type":"content_block_delta","index":0,"delta":{"text":"a \"tool_use\" in words"}}`,
				`{"type":"content_block_stop","index":0}`,
				`{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"toolu_1","name":"Bash","input":{}}}`,
				`{"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"{\"command\":"}}`,
				`{"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"\"ls\"}"}}`),
			completing: events(`{"type":"content_block_stop","index":1}`),
			after:      events(`{"type":"message_stop"}`),
			want:       ToolCall{ID: "toolu_1", Tool: "Bash", Input: input},
		},
		"Anthropic, not streamed": {
			completing: `{"content":[{"type":"tool_use","id":"toolu_1","name":"Bash","input":` + input + `}]}`,
			want:       ToolCall{ID: "toolu_1", Tool: "Bash", Input: input},
		},
		"Responses": {
			before:     events(`{"type":"response.output_item.done","item":{"type":"message"}}`),
			completing: events(`{"type":"response.output_item.done","item":{"call_id":"call_1","name":"exec","input":"run()"}}`),
			after:      events(`{"type":"response.completed"}`),
			want:       ToolCall{ID: "call_1", Tool: "exec", Input: "run()"},
		},
		"Chat Completions": {
			before:     events(`{"choices":[{"delta":{"tool_calls":[{"index":0,"id":"c","function":{"name":"sh","arguments":"{"}}]}}]}`),
			completing: events(`{"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"}"}}]}}]}`),
			after:      events("[DONE]"),
			want:       ToolCall{ID: "c", Tool: "sh", Input: "{}"},
		},
		"Google": {
			completing: events(`{"candidates":[{"content":{"parts":[{"functionCall":{"name":"sh","args":` + input + `}}]}}]}`),
			after:      events(`{"candidates":[{"finishReason":"STOP"}]}`),
			want:       ToolCall{Tool: "sh", Input: input},
		},
	} {
		whole := test.before + test.completing + test.after
		api := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, whole) }
		open := &testGate{}
		got := ask(t, open, api)
		open.mu.Lock()
		if got != whole || !reflect.DeepEqual(open.calls, []ToolCall{test.want}) || !open.wasWhole {
			t.Errorf("%s: the CLI got %q, and the gate %+v, whole %v", name, got, open.calls, open.wasWhole)
		}
		open.mu.Unlock()
		for _, closed := range []*testGate{{callErr: errors.New("fenced")}, {lateErr: errors.New("frozen")}} {
			if got := ask(t, closed, api); strings.Contains(got, test.completing) {
				t.Errorf("%s: a refused call reached the CLI: %q", name, got)
			}
		}
	}
}

func TestARequestThatTheGateRefusesIsNeverWhole(t *testing.T) {
	captureLog(t)
	ask(t, &testGate{sendErr: errors.New("handed over")}, func(_ http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			t.Errorf("the API got %q", body)
		}
	})
}

func TestAResultIsFoundHoweverItsRequestIsCut(t *testing.T) {
	text := strings.Repeat(" ", 5000) + `{"tool_use_id":"toolu_12","other":"toolu_30"}`
	for _, reader := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
		gate := &testGate{awaited: []string{"toolu_1", "toolu_12", "toolu_3"}}
		passed, err := io.ReadAll(newGatedBody(t.Context(), &http.Request{Body: io.NopCloser(reader)}, gate))
		if err != nil || string(passed) != text || !slices.Equal(gate.answered, []string{"toolu_12"}) {
			t.Errorf("%d bytes passed with %v, and %q were found", len(passed), err, gate.answered)
		}
	}
}

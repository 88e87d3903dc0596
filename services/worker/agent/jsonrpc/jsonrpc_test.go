package jsonrpc

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/services/worker/process"
)

// The package promises to start no goroutines.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fakeCLI prints its lines, exits, and keeps what it is sent.
type fakeCLI struct {
	lines []process.Line
	sent  []string
}

func printing(lines ...string) *fakeCLI {
	cli := &fakeCLI{}
	for _, line := range lines {
		cli.lines = append(cli.lines, process.Line{Data: []byte(line)})
	}
	return cli
}

func (f *fakeCLI) Send(_ context.Context, message any) error {
	line, err := json.Marshal(message)
	f.sent = append(f.sent, string(line))
	return err
}

func (f *fakeCLI) Next(context.Context) (process.Line, error) {
	if len(f.lines) == 0 {
		return process.Line{}, process.ErrExited
	}
	line := f.lines[0]
	f.lines = f.lines[1:]
	return line, nil
}

func (*fakeCLI) Kill()                 {}
func (*fakeCLI) Done() <-chan struct{} { return nil }

func TestCallWaitsForItsOwnResponse(t *testing.T) {
	cli := printing(
		`Update available!`,
		`{"method":"note","params":{}}`,
		`{"id":7,"result":{"value":"another call's"}}`,
		`{"id":1,"method":"ask"}`,
		`{"id":"text","method":"ask"}`,
		`{"id":1,"result":{"value":"ours"}}`,
	)
	conn := Conn{Process: cli}
	var result struct{ Value string }
	var observed []string
	err := conn.Call(t.Context(), "get", object{"a": 1}, &result, func(m *Message) { observed = append(observed, m.Method+string(m.ID)) })
	if err != nil || result.Value != "ours" {
		t.Errorf("Call() = %q, %v; want ours", result.Value, err)
	}
	if diff := cmp.Diff([]string{"note", "7"}, observed); diff != "" {
		t.Errorf("the observed messages differ (-want +got):\n%s", diff)
	}
	want := []string{
		`{"id":1,"jsonrpc":"2.0","method":"get","params":{"a":1}}`,
		`{"error":{"code":-32601,"message":"not supported"},"id":1,"jsonrpc":"2.0"}`,
		`{"error":{"code":-32601,"message":"not supported"},"id":"text","jsonrpc":"2.0"}`,
	}
	if diff := cmp.Diff(want, cli.sent); diff != "" {
		t.Errorf("the sent messages differ (-want +got):\n%s", diff)
	}
}

func TestCallTellsAFailureFromAnExit(t *testing.T) {
	conn := Conn{Process: printing(
		`{"id":1,"error":{"code":5,"message":"no","data":{"why":"because"}}}`,
		`{"id":2,"error":{"code":5,"message":"no","data":null}}`,
	)}
	for _, want := range []string{`no {"why":"because"}`, "no"} {
		err := conn.Call(t.Context(), "get", nil, nil, nil)
		if failure, ok := errors.AsType[*Error](err); !ok || failure.Code != 5 || failure.Error() != want {
			t.Errorf("Call() = %v, want the failure %s", err, want)
		}
	}
	if err := conn.Call(t.Context(), "get", nil, nil, nil); !errors.Is(err, process.ErrExited) {
		t.Errorf("Call() = %v, want %v", err, process.ErrExited)
	}
}

func TestNextKeepsStderrApartAndMarksACutLine(t *testing.T) {
	conn := Conn{Process: &fakeCLI{lines: []process.Line{
		{Data: []byte(`{"id":1,"result":{}}`), Stderr: true},
		{Data: []byte(`{"method":"long"}`), Cut: true},
	}}}
	for _, want := range []*Message{{Stderr: `{"id":1,"result":{}}`}, {Method: "long", Cut: true}} {
		got, err := conn.Next(t.Context())
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("Next() failed with %v, or differs (-want +got):\n%s", err, diff)
		}
	}
}

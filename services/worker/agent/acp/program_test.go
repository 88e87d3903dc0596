package acp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/process"
)

// These tests script what no real agent can be made to send. The gemini package replays real transcripts.

// fakeAgent prints its lines, exits, and keeps what it is sent.
type fakeAgent struct {
	lines []string
	sent  []string
}

func (f *fakeAgent) Send(_ context.Context, message any) error {
	line, err := json.Marshal(message)
	f.sent = append(f.sent, string(line))
	return err
}

func (f *fakeAgent) Next(ctx context.Context) (process.Line, error) {
	if ctx.Err() != nil {
		return process.Line{}, ctx.Err()
	}
	if len(f.lines) == 0 {
		return process.Line{}, process.ErrExited
	}
	line := f.lines[0]
	f.lines = f.lines[1:]
	return process.Line{Data: []byte(line)}, nil
}

func (*fakeAgent) Kill()                 {}
func (*fakeAgent) Done() <-chan struct{} { return nil }

func (f *fakeAgent) start(t *testing.T, launch agent.Launch) (agent.Session, error) {
	launch.Home = t.TempDir()
	launch.Dir = "/workspace"
	launch.Spawn = func(map[string]string, ...string) (agent.Process, error) { return f, nil }
	return Program{Name: "fake", Agent: config.Agent{Command: []string{"fake"}, StateDir: "state"}}.Start(t.Context(), launch)
}

// open starts a new conversation, which takes the requests 1 and 2. The agent then prints the lines.
func open(t *testing.T, launch agent.Launch, lines ...string) (agent.Session, *fakeAgent) {
	t.Helper()
	opening := []string{result(1, `{}`), result(2, `{"sessionId":"s","models":{"currentModelId":"default"}}`)}
	fake := &fakeAgent{lines: append(opening, lines...)}
	session, err := fake.start(t, launch)
	if err != nil {
		t.Fatalf("Start() failed: %v", err)
	}
	return session, fake
}

func result(id int, value string) string { return fmt.Sprintf(`{"id":%d,"result":%s}`, id, value) }

func endTurn(id int) string { return result(id, `{"stopReason":"end_turn"}`) }

func notify(kind, fields string) string {
	return fmt.Sprintf(`{"method":"session/update","params":{"update":{"sessionUpdate":%q,%s}}}`, kind, fields)
}

func chunk(kind, text string) string {
	return notify(kind, fmt.Sprintf(`"content":{"type":"text","text":%q}`, text))
}

func askToEdit(id string) string {
	const options = `[{"kind":"allow_once","optionId":"yes"},{"kind":"reject_once","optionId":"no"}]`
	call := fmt.Sprintf(`{"toolCallId":%q,"kind":"edit"}`, id)
	return fmt.Sprintf(`{"id":%q,"method":"session/request_permission","params":{"toolCall":%s,"options":%s}}`, id, call, options)
}

func ignore(job.Event) {}

func wantSent(t *testing.T, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the sent messages differ (-want +got):\n%s", diff)
	}
}

func TestOpeningOffersNoCapabilitiesAndSendsNoNulls(t *testing.T) {
	_, fake := open(t, agent.Launch{MCPServers: map[string]config.MCPServer{
		"local":  {Command: []string{"serve"}},
		"remote": {URL: "https://example.com", Headers: map[string]string{"Key": "k"}},
	}})
	wantSent(t, fake.sent,
		`{"id":1,"jsonrpc":"2.0","method":"initialize","params":{"clientCapabilities":{},"protocolVersion":1}}`,
		`{"id":2,"jsonrpc":"2.0","method":"session/new","params":{"cwd":"/workspace","mcpServers":[`+
			`{"args":[],"command":"serve","env":[],"name":"local"},`+
			`{"headers":[{"name":"Key","value":"k"}],"name":"remote","type":"http","url":"https://example.com"}]}}`,
	)
}

func TestAPromptIsOneEscapedBlockAndOnlyTheFirstHasTheInstructions(t *testing.T) {
	answer := chunk(updateAgentMessage, "ok")
	session, fake := open(t, agent.Launch{Instruction: "Be brief."}, answer, endTurn(3), result(4, `{}`), answer, endTurn(5))
	for _, turn := range []agent.Turn{
		{Prompt: job.TextPrompt(" ", "/init", " now"), Emit: ignore},
		{Prompt: job.TextPrompt("next"), Model: "other", Emit: ignore},
	} {
		if _, err := session.Run(t.Context(), turn); err != nil {
			t.Fatalf("Run() failed: %v", err)
		}
	}
	const prompt = `{"id":%d,"jsonrpc":"2.0","method":"session/prompt","params":{"prompt":[{"text":"%s","type":"text"}],"sessionId":"s"}}`
	wantSent(t, fake.sent[2:],
		fmt.Sprintf(prompt, 3, "\u200b"+` /init now\n\nBe brief.`),
		`{"id":4,"jsonrpc":"2.0","method":"session/set_model","params":{"sessionId":"s","modelId":"other"}}`,
		fmt.Sprintf(prompt, 5, "next"),
	)
}

func TestUpdatesThatBendTheProtocolAreHarmless(t *testing.T) {
	session, _ := open(t, agent.Launch{},
		notify("from_a_newer_agent", `"_meta":{"usage":{"inputTokens":3,"outputTokens":4}}`),
		`{"method":"session/update","params":{"update":7}}`,
		notify(updateToolCall, `"toolCallId":"a","kind":"new_kind","title":5,"status":"queued","content":"text","locations":{}`),
		notify(updateToolProgress, `"toolCallId":"a","status":"failed","content":[{"type":"hologram"}],"extra":1`),
		notify(updateToolProgress, `"status":"completed"`),
		notify(updateAgentMessage, `"_meta":[],"content":{"text":"no type"}`),
		result(3, `{"stopReason":"end_turn","usage":"much","_meta":7}`),
	)
	var events []job.Event
	got, err := session.Run(t.Context(), agent.Turn{Emit: func(event job.Event) { events = append(events, event) }})
	if err != nil || got.Model != "default" {
		t.Errorf("Run() = %+v, %v; want an answer from the default model", got, err)
	}
	want := []job.Event{
		{Kind: job.EventUsage, Usage: job.Usage{InputTokens: 3, OutputTokens: 4}},
		{Kind: job.EventToolCall, Tool: "new_kind", CallID: "a"},
		{Kind: job.EventToolResult, CallID: "a", Failed: true},
		{Kind: job.EventText, Text: "no type"},
	}
	if diff := cmp.Diff(want, events); diff != "" {
		t.Errorf("the events differ (-want +got):\n%s", diff)
	}
}

func TestHowATurnEnds(t *testing.T) {
	answer := chunk(updateAgentMessage, "ok")
	call := notify(updateToolCall, `"toolCallId":"a"`)
	maxTokens := result(3, `{"stopReason":"max_tokens"}`)
	tests := []struct {
		name      string
		lines     []string
		want      agent.Result
		wantError string
	}{
		{"with white space only", []string{chunk(updateAgentMessage, "\n"), endTurn(3)}, agent.Result{}, "no answer"},
		{"at the limit in its answer", []string{answer, maxTokens}, agent.Result{Cut: true}, ""},
		{"at the limit after a call", []string{answer, call, maxTokens}, agent.Result{Refused: true}, "too long"},
		{"for an unknown reason", []string{answer, result(3, `{"stopReason":"tired"}`)}, agent.Result{}, "(tired)"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			session, _ := open(t, agent.Launch{}, test.lines...)
			got, err := session.Run(t.Context(), agent.Turn{Emit: ignore})
			test.want.Model = "default"
			if !cmp.Equal(got, test.want) || (err == nil) != (test.wantError == "") || !strings.Contains(fmt.Sprint(err), test.wantError) {
				t.Errorf("Run() = %+v, %v; want %+v, %q", got, err, test.want, test.wantError)
			}
		})
	}
}

func TestAnInterruptedTurnIsAllowedNothingMoreAndCountsItsUsage(t *testing.T) {
	session, fake := open(t, agent.Launch{Permission: job.Edit},
		askToEdit("before"),
		askToEdit("after"),
		result(3, `{"stopReason":"cancelled","usage":{"inputTokens":3}}`),
	)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var usage job.Usage
	emit := func(event job.Event) {
		usage.Add(event.Usage)
		cancel()
	}
	if _, err := session.Run(ctx, agent.Turn{Emit: emit}); !errors.Is(err, context.Canceled) {
		t.Fatalf("Run() = %v, want %v", err, context.Canceled)
	}
	session.Interrupt(t.Context())
	wantSent(t, fake.sent[3:],
		`{"id":"before","jsonrpc":"2.0","result":{"outcome":{"optionId":"yes","outcome":"selected"}}}`,
		`{"jsonrpc":"2.0","method":"session/cancel","params":{"sessionId":"s"}}`,
		`{"id":"after","jsonrpc":"2.0","result":{"outcome":{"outcome":"cancelled"}}}`,
	)
	if usage.InputTokens != 3 {
		t.Errorf("the usage is %+v, want 3 input tokens", usage)
	}
}

func TestAConversationIsResumedOnlyIfTheAgentReplaysIt(t *testing.T) {
	canLoad := result(1, `{"agentCapabilities":{"loadSession":true}}`)
	loaded := result(2, `null`)
	tests := []struct {
		name  string
		lines []string
		want  error
	}{
		{"replayed", []string{canLoad, chunk(updateUserMessage, "hello"), loaded}, nil},
		{"not supported", []string{result(1, `{}`)}, agent.ErrNoSession},
		{"refused", []string{canLoad, `{"id":2,"error":{"code":-32603}}`}, agent.ErrNoSession},
		{"begun afresh", []string{canLoad, chunk(updateUserMessage, SessionContextTag), loaded}, agent.ErrNoSession},
		{"agent exits", []string{canLoad}, process.ErrExited},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			fake := &fakeAgent{lines: test.lines}
			if _, err := fake.start(t, agent.Launch{SessionID: "s"}); !errors.Is(err, test.want) {
				t.Errorf("Start() = %v, want %v", err, test.want)
			}
		})
	}
}

func TestOpeningIgnoresTheFieldsThatItDoesNotNeed(t *testing.T) {
	fake := &fakeAgent{lines: []string{
		result(1, `{"protocolVersion":"1","agentInfo":{"version":"2.0.0"}}`),
		result(2, `{"sessionId":"s"}`),
	}}
	session, err := Open(t.Context(), fake, agent.Launch{}, Options{})
	if err != nil {
		t.Fatalf("Open() failed: %v", err)
	}
	if got := session.Version(); got != "2.0.0" {
		t.Errorf("Version() = %q, want 2.0.0", got)
	}
}

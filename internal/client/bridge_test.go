package client

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
)

const (
	maxTestLine = 2000
	ping        = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	pong        = `{"jsonrpc":"2.0","id":1,"result":{}}`
)

// bridgeSession is the client's end of a running bridge.
type bridgeSession struct {
	t      *testing.T
	stdin  *io.PipeWriter
	stdout *io.PipeReader
	lines  *bufio.Reader
}

func startBridge(t *testing.T, client *Client) *bridgeSession {
	in, stdin := io.Pipe()
	stdout, out := io.Pipe()
	done := make(chan error, 1)
	go func() {
		done <- NewBridge(client, url.Values{"agent": {"codex"}}, out).Run(t.Context(), in, maxTestLine)
		_ = out.Close()
	}()
	t.Cleanup(func() {
		_ = stdin.Close()
		_ = stdout.Close()
		testenv.Must(t, <-done)
	})
	return &bridgeSession{t: t, stdin: stdin, stdout: stdout, lines: bufio.NewReader(stdout)}
}

func (s *bridgeSession) send(line string) {
	s.t.Helper()
	_, err := io.WriteString(s.stdin, line+"\n")
	testenv.Must(s.t, err)
}

func (s *bridgeSession) receive() string {
	s.t.Helper()
	line, err := s.lines.ReadString('\n')
	testenv.Must(s.t, err)
	return strings.TrimSuffix(line, "\n")
}

func (s *bridgeSession) want(line string) {
	s.t.Helper()
	if got := s.receive(); got != line {
		s.t.Fatalf("got %.300s, want %.300s", got, line)
	}
}

func (s *bridgeSession) wantError(id string, code int64, text string) {
	s.t.Helper()
	line := s.receive()
	var response struct {
		ID    json.RawMessage
		Error jsonrpc.Error
	}
	testenv.Must(s.t, json.Unmarshal([]byte(line), &response))
	if string(response.ID) != id || response.Error.Code != code || !strings.Contains(response.Error.Message, text) {
		s.t.Fatalf("got %s, want the ID %s, the code %d and %q", line, id, code, text)
	}
}

func respond(status int, contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func stream(events string) http.HandlerFunc {
	return respond(http.StatusOK, "text/event-stream", events)
}

// sdkServer is a stateless MCP server with the tool "echo", set up as the gateway's is.
func sdkServer() http.HandlerFunc {
	type echo struct{ Text string }
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	handler := func(_ context.Context, _ *mcp.CallToolRequest, in echo) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: in.Text}}}, nil, nil
	}
	mcp.AddTool(server, &mcp.Tool{Name: "echo"}, handler)
	options := &mcp.StreamableHTTPOptions{Stateless: true}
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options).ServeHTTP
}

func TestTheSDKsClientReachesItsServerThroughTheBridge(t *testing.T) {
	bridge := startBridge(t, newTestClient(t, sdkServer()))
	transport := &mcp.IOTransport{Reader: bridge.stdout, Writer: bridge.stdin}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
	testenv.Must(t, err)
	defer session.Close()

	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "echo", Arguments: map[string]any{"Text": "a\nb"}})
	testenv.Must(t, err)
	if got := result.Content[0].(*mcp.TextContent).Text; got != "a\nb" {
		t.Errorf("the tool gave %q", got)
	}
}

func TestAnUnknownMethodGetsMethodNotFound(t *testing.T) {
	bridge := startBridge(t, newTestClient(t, sdkServer()))
	bridge.send(`{"jsonrpc":"2.0","id":"x","method":"no/such"}`)
	bridge.wantError(`"x"`, jsonrpc.CodeMethodNotFound, "no such method")
}

func TestTheBridgeSendsTheProtocolsHeaders(t *testing.T) {
	seen := make(chan string, 1)
	bridge := startBridge(t, newTestClient(t, func(w http.ResponseWriter, r *http.Request) {
		get := r.Header.Get
		headers := []string{get("Authorization"), get("Mcp-Method"), get("Mcp-Name"), get("Mcp-Protocol-Version")}
		seen <- strings.Join(append([]string{r.URL.String()}, headers...), "|")
		stream(`data: {"jsonrpc":"2.0","id":1,"result":{"protocolVersion":"2025-06-18"}}`+"\n\n")(w, r)
	}))
	for _, step := range []struct{ request, want string }{
		{`"method":"initialize"`, "initialize||"},
		{`"method":"tools/call","params":{"name":"a\nb"}`, "tools/call|a%0Ab|2025-06-18"},
		{`"method":"tasks/get","params":{"taskId":"t1"}`, "tasks/get|t1|2025-06-18"},
		{`"method":"ping","params":{"_meta":{"` + mcp.MetaKeyProtocolVersion + `":"2026-07-28"}}`, "ping||2026-07-28"},
		{`"method":"ping","params":[1]`, "ping||2025-06-18"},
	} {
		bridge.send(`{"jsonrpc":"2.0","id":1,` + step.request + "}")
		bridge.receive()
		want := "/mcp?agent=codex|Bearer token|" + step.want
		if got := <-seen; got != want {
			t.Errorf("%s sent %s, want %s", step.request, got, want)
		}
	}
}

func TestTheGatewaysMessagesArriveWholeOnOneLineEach(t *testing.T) {
	const progress = `{"jsonrpc":"2.0","method":"notifications/progress"}`
	const rejection = `{"jsonrpc":"2.0","id":1,"error":{"code":-32602,"message":"no"}}`
	large := `{"jsonrpc":"2.0","id":1,"result":"` + strings.Repeat("x", 200<<10) + `"}`
	// This is deeper than any structured answer that a worker accepts.
	deep := `{"jsonrpc":"2.0","id":1,"result":` + strings.Repeat("[", 300) + strings.Repeat("]", 300) + "}"
	for name, test := range map[string]struct {
		gateway http.HandlerFunc
		want    []string
	}{
		"progress":       {stream("event: message\ndata: " + progress + "\n\ndata: " + pong + "\n\n"), []string{progress, pong}},
		"keep-alives":    {stream(": ok\n\nid: 1\ndata:\n\n: ok\r\n\r\ndata:" + pong + "\r\n\r\n"), []string{pong}},
		"two data lines": {stream("data: {\"jsonrpc\":\"2.0\",\ndata: \"id\":1,\"result\":{}}\n\n"), []string{pong}},
		"large event":    {stream("data: " + large + "\n\n"), []string{large}},
		"deep event":     {stream("data: " + deep + "\n\n"), []string{deep}},
		"indented JSON":  {respond(http.StatusOK, "application/json", strings.ReplaceAll(pong, ",", ",\n  ")), []string{pong}},
		"error status":   {respond(http.StatusBadRequest, "application/json", rejection+"\n"), []string{rejection}},
	} {
		t.Run(name, func(t *testing.T) {
			bridge := startBridge(t, newTestClient(t, test.gateway))
			bridge.send(ping)
			for _, line := range test.want {
				bridge.want(line)
			}
		})
	}
}

func TestAFailedCallGetsAnErrorAndTheNextOneWorks(t *testing.T) {
	for want, failure := range map[string]http.HandlerFunc{
		"may still run":         stream(`data: {"jsonrpc":"2.0","id":1,`),
		"set SHIM_TOKEN":        respond(http.StatusUnauthorized, "text/plain", ""),
		"answered 502: <html>":  respond(http.StatusBadGateway, "text/html", "<html>\n"),
		"the store is away":     respond(http.StatusServiceUnavailable, "application/json", `{"error":"the store is away"}`),
		"answered 500: {\"id\"": respond(http.StatusInternalServerError, "application/json", `{"id":"trace"}`),
		"check SHIM_URL":        func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(want, func(t *testing.T) {
			handlers := make(chan http.HandlerFunc, 2)
			handlers <- failure
			handlers <- stream("data: " + pong + "\n\n")
			bridge := startBridge(t, newTestClient(t, func(w http.ResponseWriter, r *http.Request) { (<-handlers)(w, r) }))
			bridge.send(ping)
			bridge.wantError("1", jsonrpc.CodeInternalError, want)
			bridge.send(ping)
			bridge.want(pong)
		})
	}
}

func TestABadLineGetsAnErrorAndTheSessionGoesOn(t *testing.T) {
	text := `"params":{"id":5,"text":"` + strings.Repeat("x", 2*maxTestLine) + `"}`
	numbers := `"params":{"id":5,"list":[` + strings.Repeat("1,", 2*maxTestLine) + `1]}`
	bridge := startBridge(t, newTestClient(t, stream("data: "+pong+"\n\n")))
	for _, test := range []struct {
		line string
		id   string
		code int64
		text string
	}{
		{"not json", "null", jsonrpc.CodeParseError, "one JSON-RPC message"},
		{"[" + ping + "]", "null", jsonrpc.CodeParseError, "one JSON-RPC message"},
		{ping + ping, "null", jsonrpc.CodeParseError, "one JSON-RPC message"},
		{`{"id":9007199254740993,"method":"ping"}`, "9007199254740993", jsonrpc.CodeInvalidRequest, "version"},
		{`{"jsonrpc":"2.0","id":null,"method":"ping"}`, "null", jsonrpc.CodeInvalidRequest, "needs an id"},
		{`{"jsonrpc":"2.0","id":true,"method":"ping"}`, "null", jsonrpc.CodeInvalidRequest, "needs an id"},
		{`{` + text + `,"id":0,"_":{}}`, "0", jsonrpc.CodeInvalidRequest, "SHIM_MAX_BODY_BYTES"},
		{`{"id":"first",` + numbers + `}`, `"first"`, jsonrpc.CodeInvalidRequest, "SHIM_MAX_BODY_BYTES"},
		{`{` + numbers + `,"id":-7} `, "-7", jsonrpc.CodeInvalidRequest, "SHIM_MAX_BODY_BYTES"},
		{`{` + numbers + `}`, "null", jsonrpc.CodeInvalidRequest, "SHIM_MAX_BODY_BYTES"},
	} {
		bridge.send(test.line)
		bridge.wantError(test.id, test.code, test.text)
	}
	bridge.send("\ufeff " + ping + "\r")
	bridge.want(pong)
}

func TestOnlyCallsAreAnswered(t *testing.T) {
	input := strings.Join([]string{
		"",
		" \t",
		`{"jsonrpc":"2.0","method":"notifications/initialized"}`,
		`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":{}}}`,
		`{"jsonrpc":"2.0","id":null,"method":"notifications/initialized"}`,
		`{"jsonrpc":"2.0","id":7,"result":{}}`,
		`{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"what?"}}`,
		ping,
	}, "\n")
	var out strings.Builder
	bridge := NewBridge(newTestClient(t, stream("data: "+pong+"\n\n")), nil, &out)
	testenv.Must(t, bridge.Run(t.Context(), strings.NewReader(input), maxTestLine))
	if out.String() != pong+"\n" {
		t.Errorf("the output is %q", out.String())
	}
}

// slowGateway answers each call after the delay, unless its request ends first.
func slowGateway(delay time.Duration) *Client {
	return newFakeClient(func(r *http.Request) (*http.Response, error) {
		call, _ := io.ReadAll(r.Body)
		id, _ := json.Marshal(idOf(call).Raw())
		select {
		case <-time.After(delay):
			return record(stream(fmt.Sprintf(`data: {"jsonrpc":"2.0","id":%s,"result":{}}`+"\n\n", id)), r), nil
		case <-r.Context().Done():
			return nil, r.Context().Err()
		}
	})
}

func TestACancelledCallGetsNoResponseAndOthersGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bridge := startBridge(t, slowGateway(time.Minute))
		bridge.send(`{"jsonrpc":"2.0","id":"1","method":"ping"}`)
		time.Sleep(time.Second)
		bridge.send(ping)
		bridge.send(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"1"}}`)
		bridge.want(pong)
	})
}

func TestTheEndOfTheInputWaitsOnlyForQuickAnswers(t *testing.T) {
	for delay, want := range map[time.Duration]string{time.Second: pong + "\n", time.Hour: ""} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			start := time.Now()
			testenv.Must(t, NewBridge(slowGateway(delay), nil, &out).Run(t.Context(), strings.NewReader(ping), maxTestLine))
			if took := time.Since(start); out.String() != want || took != min(delay, drainTime) {
				t.Errorf("an answer after %v gave %q in %v", delay, out.String(), took)
			}
		})
	}
}

func FuzzTheBridgeWritesOnlyJSONRPC(f *testing.F) {
	f.Add(ping + "\n[]\n{\"id\":{}}\nnull")
	f.Add(`{"params":[` + strings.Repeat("1,", 100) + `],"id":"` + "\x01" + `"}`)
	client := newFakeClient(func(r *http.Request) (*http.Response, error) { return record(http.NotFound, r), nil })
	f.Fuzz(func(t *testing.T, input string) {
		var out strings.Builder
		testenv.Must(t, NewBridge(client, nil, &out).Run(t.Context(), strings.NewReader(input), 100))
		for line := range strings.Lines(out.String()) {
			var response struct {
				JSONRPC string
				ID      json.RawMessage
				Error   *jsonrpc.Error
			}
			if json.Unmarshal([]byte(line), &response) != nil || response.JSONRPC != "2.0" || response.ID == nil || response.Error == nil {
				t.Errorf("the bridge wrote %q", line)
			}
		}
	})
}

func TestTheBridgeSaysWhenAContextIDIsANativeSessions(t *testing.T) {
	seen := make(chan string, 1)
	client := newTestClient(t, func(w http.ResponseWriter, r *http.Request) {
		seen <- r.Header.Get(api.NativeSessionHeader)
		stream(`data: {"jsonrpc":"2.0","id":1,"result":{}}`+"\n\n")(w, r)
	})
	client.AgentWithSession = func(id string) string { return map[string]string{"native": "codex"}[id] }
	bridge := startBridge(t, client)
	var headers []string
	for _, id := range []string{"fix", "native"} {
		params := `{"name":"send_message","arguments":{"context_id":"` + id + `"}}`
		bridge.send(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":` + params + "}")
		bridge.receive()
		headers = append(headers, <-seen)
	}
	if got := fmt.Sprintf("%q", headers); got != `["" "codex"]` {
		t.Errorf("the headers are %s", got)
	}
}

package client

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/agentshim/agentshim/pkg/lines"
)

// request is a call or a notification from the bridge's client.
type request struct {
	// id is invalid for a notification.
	id     jsonrpc.ID
	method string
	params routingParams
	// line is the whole message, which is passed on as it is.
	line []byte
}

// routingParams are the only parameters that the bridge reads.
type routingParams struct {
	Name      string `json:"name"`
	TaskID    string `json:"taskId"`
	Arguments struct {
		ContextID string `json:"context_id"`
	} `json:"arguments"`
	// RequestID names the call that a cancellation is for.
	RequestID json.RawMessage `json:"requestId"`
	Meta      struct {
		ProtocolVersion string `json:"io.modelcontextprotocol/protocolVersion"`
	} `json:"_meta"`
}

var (
	errNotOneObject = errors.New("each line must be one JSON-RPC message")
	errBadID        = errors.New("a call needs an id that is a string or a number")
)

// decodeRequest decodes a line from the client. For a response it returns the zero request.
func decodeRequest(line []byte) (request, error) {
	// This also checks the whole line, whereas DecodeMessage ignores whatever follows the first value.
	// A parameter of another type is left empty, for the gateway to refuse.
	var fields struct {
		ID     json.RawMessage `json:"id"`
		Method string          `json:"method"`
		Params routingParams   `json:"params"`
	}
	_, isMalformed := errors.AsType[*json.SyntaxError](json.Unmarshal(line, &fields))
	if isMalformed || line[0] != '{' {
		return request{}, errNotOneObject
	}
	// DecodeMessage takes a call with "id": null for a notification, and its client would wait for an answer in vain.
	isCall := fields.ID != nil && fields.Method != "" && !strings.HasPrefix(fields.Method, "notifications/")
	if isCall && !parseID(fields.ID).IsValid() {
		return request{}, errBadID
	}
	message, err := jsonrpc.DecodeMessage(line)
	if err != nil {
		return request{}, err
	}
	decoded, ok := message.(*jsonrpc.Request)
	if !ok {
		return request{}, nil
	}
	return request{id: decoded.ID, method: decoded.Method, params: fields.Params, line: line}, nil
}

// parseID returns an invalid ID unless raw is a JSON string or number.
func parseID(raw []byte) jsonrpc.ID {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber() // A float64 would round a large ID.
	var value any
	if err := decoder.Decode(&value); err != nil {
		return jsonrpc.ID{}
	}
	id, _ := jsonrpc.MakeID(value) // On an error, id is invalid.
	return id
}

// idOf returns the "id" of a JSON object that need not be a valid message. It is invalid if there is none.
func idOf(object []byte) jsonrpc.ID {
	var fields struct {
		ID json.RawMessage `json:"id"`
	}
	_ = json.Unmarshal(object, &fields) // On an error, the ID stays empty.
	return parseID(fields.ID)
}

// outerID matches an "id" that comes before an object's first inner object, or after its last one.
var outerID = regexp.MustCompile(`^\{[^{]*?"id"\s*:\s*(-?\d+|"[^"\\]*")|"id"\s*:\s*(-?\d+|"[^"\\]*")[^}]*\}\s*$`)

// idOfCutLine finds the ID of a request that was too long, so that the client need not wait for its answer in vain.
func idOfCutLine(line lines.Line) jsonrpc.ID {
	if id := idOf(line.Data); id.IsValid() {
		return id
	}
	// What was kept is no longer JSON. Clients put the ID either before the parameters or after them.
	head := line.Data[:min(len(line.Data), lines.TailBytes)]
	match := outerID.FindSubmatch(slices.Concat(head, line.Tail))
	if match == nil {
		return jsonrpc.ID{}
	}
	return parseID(slices.Concat(match[1], match[2]))
}

// messageWriter writes JSON-RPC messages, one a line. It is safe for concurrent use.
type messageWriter struct {
	mu  sync.Mutex
	out io.Writer
}

// write may append to message.
func (w *messageWriter) write(message []byte) {
	if bytes.IndexByte(message, '\n') >= 0 || bytes.IndexByte(message, '\r') >= 0 {
		var compact bytes.Buffer
		if json.Compact(&compact, message) != nil {
			return
		}
		message = compact.Bytes()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	_, _ = w.out.Write(append(message, '\n')) // A client that has left also closes our input, which ends the session.
}

// writeError writes an error response. JSON-RPC requires "id": null where the ID is unknown, which EncodeMessage leaves out.
func (w *messageWriter) writeError(id jsonrpc.ID, code int64, text string) {
	response := map[string]any{"jsonrpc": "2.0", "id": id.Raw(), "error": jsonrpc.Error{Code: code, Message: text}}
	encoded, _ := json.Marshal(response) // These types cannot fail.
	w.write(encoded)
}

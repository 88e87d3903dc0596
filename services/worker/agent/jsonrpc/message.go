package jsonrpc

import (
	"encoding/json"
	"fmt"
	"strconv"
)

// Message is a request, a notification or a response from the CLI, or a line of its stderr.
type Message struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
	Result json.RawMessage `json:"result"`
	Error  *Error          `json:"error"`
	// Stderr is set, and nothing else is, for a line of stderr.
	Stderr string `json:"-"`
	// Cut reports that the message was too long, and that the strings in it have been shortened.
	Cut bool `json:"-"`
}

// IsRequest reports whether the CLI waits for a reply.
func (m *Message) IsRequest() bool { return m.Method != "" && m.ID != nil }

// Answers reports whether m is the response to the request with that ID.
func (m *Message) Answers(id int) bool { return m.Method == "" && string(m.ID) == strconv.Itoa(id) }

// Decode fills params with the fields that fit it. A field of another type is ignored, as an unknown one is.
func (m *Message) Decode(params any) { _ = json.Unmarshal(m.Params, params) }

func (m *Message) decodeResult(result any) error {
	if m.Error != nil {
		return m.Error
	}
	if result == nil {
		return nil
	}
	return json.Unmarshal(m.Result, result)
}

// Error is the failure in a response.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

// Error includes Data, since some CLIs give the cause only there.
func (e *Error) Error() string {
	if len(e.Data) == 0 || string(e.Data) == "null" {
		return e.Message
	}
	return fmt.Sprintf("%s %s", e.Message, e.Data)
}

// Package jsonrpc speaks JSON-RPC with a CLI over its stdin and stdout.
//
// It reads only when asked and keeps the CLI's order, so a turn is one plain loop. Unlike the
// protocols' own libraries it passes over lines that are not messages, as CLIs do print those.
package jsonrpc

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/agentshim/agentshim/services/worker/agent"
)

// Message is a request, a notification or a response from the CLI, or a line of its stderr.
type Message struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
	Result json.RawMessage `json:"result"`
	Error  *Error          `json:"error"`
	Stderr string          `json:"-"`
	// Cut says that the text in the message was too long, and has been shortened.
	Cut bool `json:"-"`
}

// IsRequest reports whether the CLI waits for a reply.
func (m *Message) IsRequest() bool { return m.Method != "" && m.ID != nil }

// Answers reports whether m is the response to the request with that ID.
func (m *Message) Answers(id int) bool { return m.Method == "" && string(m.ID) == strconv.Itoa(id) }

// Decode fills params with what fits it. A field of another type is left out, as an unknown one is.
func (m *Message) Decode(params any) { _ = json.Unmarshal(m.Params, params) }

// Error is a response that reports a failure.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

func (e *Error) Error() string {
	if len(e.Data) == 0 || string(e.Data) == "null" {
		return e.Message
	}
	return fmt.Sprintf("%s %s", e.Message, e.Data)
}

// Object is the parameters or the result of a call.
type Object = map[string]any

// Conn is for one goroutine at a time.
type Conn struct {
	Process agent.Process
	lastID  int
}

// Request sends a request and returns its ID.
func (c *Conn) Request(ctx context.Context, method string, params any) (int, error) {
	c.lastID++
	return c.lastID, c.Process.Send(ctx, Object{"jsonrpc": "2.0", "id": c.lastID, "method": method, "params": params})
}

// Notify sends a notification.
func (c *Conn) Notify(ctx context.Context, method string, params any) error {
	return c.Process.Send(ctx, Object{"jsonrpc": "2.0", "method": method, "params": params})
}

// Reply answers one of the CLI's requests.
func (c *Conn) Reply(ctx context.Context, request *Message, result any) error {
	return c.Process.Send(ctx, Object{"jsonrpc": "2.0", "id": request.ID, "result": result})
}

// Refuse answers a request that we do not know, so that the CLI does not wait for ever.
func (c *Conn) Refuse(ctx context.Context, request *Message) error {
	const methodNotFound = -32601
	return c.Process.Send(ctx, Object{"jsonrpc": "2.0", "id": request.ID, "error": Error{Code: methodNotFound, Message: "not supported"}})
}

// Next waits for the next message.
func (c *Conn) Next(ctx context.Context) (*Message, error) {
	for {
		line, err := c.Process.Next(ctx)
		if err != nil {
			return nil, err
		}
		if line.Stderr {
			return &Message{Stderr: string(line.Data)}, nil
		}
		message := Message{Cut: line.Cut}
		if json.Unmarshal(line.Data, &message) == nil {
			return &message, nil
		}
	}
}

// Call makes a request outside a turn, and decodes its response into result unless that is nil.
// Notifications that come meanwhile are shown to observe, which may also be nil.
func (c *Conn) Call(ctx context.Context, method string, params any, result any, observe func(*Message)) error {
	id, err := c.Request(ctx, method, params)
	for err == nil {
		var message *Message
		switch message, err = c.Next(ctx); {
		case err != nil:
		case message.Answers(id) && message.Error != nil:
			return message.Error
		case message.Answers(id) && result != nil:
			return json.Unmarshal(message.Result, result)
		case message.Answers(id):
			return nil
		case message.IsRequest():
			err = c.Refuse(ctx, message)
		case observe != nil:
			observe(message)
		}
	}
	return err
}

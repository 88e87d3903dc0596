// Package jsonrpc speaks JSON-RPC with a CLI over its stdin and stdout.
//
// It reads only when asked and keeps the CLI's order, so a turn is one plain loop. The MCP and ACP
// libraries do not fit here: they dispatch on goroutines of their own, and the MCP one refuses
// messages without the "jsonrpc" field, which Codex leaves out.
package jsonrpc

import (
	"context"
	"encoding/json"

	"github.com/agentshim/agentshim/services/worker/agent"
)

const (
	version            = "2.0"
	codeMethodNotFound = -32601
)

type object = map[string]any

// Conn is a connection to one CLI. It is not safe for concurrent use.
type Conn struct {
	Process agent.Process
	lastID  int
}

// Request sends a request without waiting for its response, and returns its ID.
func (c *Conn) Request(ctx context.Context, method string, params any) (int, error) {
	c.lastID++
	return c.lastID, c.Process.Send(ctx, object{"jsonrpc": version, "id": c.lastID, "method": method, "params": params})
}

// Notify sends a notification.
func (c *Conn) Notify(ctx context.Context, method string, params any) error {
	return c.Process.Send(ctx, object{"jsonrpc": version, "method": method, "params": params})
}

// Reply answers one of the CLI's requests.
func (c *Conn) Reply(ctx context.Context, request *Message, result any) error {
	return c.Process.Send(ctx, object{"jsonrpc": version, "id": request.ID, "result": result})
}

// Refuse answers a request that we do not support, so that the CLI does not wait for ever.
func (c *Conn) Refuse(ctx context.Context, request *Message) error {
	refusal := Error{Code: codeMethodNotFound, Message: "not supported"}
	return c.Process.Send(ctx, object{"jsonrpc": version, "id": request.ID, "error": refusal})
}

// Next waits for the next message or line of stderr. It skips other output, such as a banner on stdout.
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

// Call sends a request, waits for its response, and decodes that into result unless result is nil.
// A failure that the CLI reports is an *Error. While Call waits, it refuses the CLI's own requests
// and passes every other message to observe, which may be nil.
func (c *Conn) Call(ctx context.Context, method string, params, result any, observe func(*Message)) error {
	id, err := c.Request(ctx, method, params)
	if err != nil {
		return err
	}
	for {
		message, err := c.Next(ctx)
		if err != nil {
			return err
		}
		switch {
		case message.Answers(id):
			return message.decodeResult(result)
		case message.IsRequest():
			if err := c.Refuse(ctx, message); err != nil {
				return err
			}
		case observe != nil:
			observe(message)
		}
	}
}

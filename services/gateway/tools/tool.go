// Package tools is the catalog of tools. It joins each tool's name, description and arguments to its method of the service,
// and renders the results. The MCP front and /api/tools/NAME both serve this catalog.
package tools

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/agentshim/agentshim/services/gateway/arguments"
	"github.com/agentshim/agentshim/services/gateway/service"
)

// Tool is one use case, as a client can call it by name.
type Tool struct {
	Name        string
	Description string
	Effect      Effect
	// Unlisted keeps a tool from MCP. It is then only for our own clients.
	Unlisted bool

	handler handler
}

// Effect says what calling a tool may do, which helps a client decide whether to ask its user first.
type Effect int

// The effects.
const (
	// RunsAgent may do anything that the turn's permission allows.
	RunsAgent Effect = iota
	// RunsReadingAgent runs an agent that changes nothing.
	RunsReadingAgent
	// Reads only reads agentshim's own data.
	Reads
	// Removes stops or deletes something of agentshim's own. Calling it again changes nothing more.
	Removes
	// Publishes adds to something outside and destroys nothing. Calling it again changes nothing more.
	Publishes
	// WritesFiles changes and deletes files of the user's. Calling it again changes nothing more.
	WritesFiles
)

// handler is a method of the service behind its arguments' declaration.
type handler struct {
	schema *jsonschema.Schema
	// run returns the method's own result, and the names of the arguments that it has ignored.
	run func(context.Context, service.Connection, json.RawMessage) (result any, unknown []string, err error)
}

// method is the form of the service's methods that tools call.
type method[Args, Result any] func(context.Context, service.Connection, Args) (Result, error)

func bind[Args, Result any](declaration arguments.Declaration[Args], call method[Args, Result]) handler {
	run := func(ctx context.Context, conn service.Connection, input json.RawMessage) (any, []string, error) {
		args, unknown, err := declaration.Decode(input)
		if err != nil {
			return nil, nil, err
		}
		result, err := call(ctx, conn, args)
		return result, unknown, err
	}
	return handler{schema: declaration.Schema(), run: run}
}

// InputSchema returns the schema of the tool's listed arguments. The caller must not change it.
func (t *Tool) InputSchema() *jsonschema.Schema { return t.handler.schema }

// Call runs the tool with a JSON object of arguments. Any failure is in the result, where a model can read it.
func (t *Tool) Call(ctx context.Context, conn service.Connection, input json.RawMessage) Result {
	result, unknown, err := t.handler.run(ctx, conn, input)
	// Only a turn's result has a field for such a note.
	if reply, ok := result.(service.Reply); ok && reply.Turn != nil && len(unknown) > 0 {
		note := "Ignored unknown arguments: " + strings.Join(unknown, ", ") + "."
		reply.Turn.Hint = strings.TrimSpace(reply.Turn.Hint + " " + note)
	}
	return Render(result, err)
}

package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/pkg/job"
)

// tool is one MCP tool. Its schema is written by hand and kept flat, since several clients reject
// the unions and the bare "true" that inferred schemas have.
type tool struct {
	name, description string
	properties        properties
	required          []string
	annotations       mcp.ToolAnnotations
	// forOneAgent says that `stdio AGENT` offers it too, and unlisted that only our own clients are offered it.
	forOneAgent, unlisted bool
	// run returns a result, or an error that the caller is shown with isError.
	run func(context.Context, *call) (*mcp.CallToolResult, error)
}

type properties map[string]property

type property struct {
	Type        string    `json:"type"`
	Description string    `json:"description,omitempty"`
	Enum        []string  `json:"enum,omitempty"`
	Items       *property `json:"items,omitempty"`
	// unlisted keeps a rare argument from costing every calling model tokens.
	unlisted bool
}

func text(description string) property    { return property{Type: "string", Description: description} }
func number(description string) property  { return property{Type: "number", Description: description} }
func boolean(description string) property { return property{Type: "boolean", Description: description} }

func choice(description string, values ...string) property {
	return property{Type: "string", Description: description, Enum: values}
}

func unlisted(p property) property {
	p.unlisted = true
	return p
}

func (p properties) with(more properties) properties {
	maps.Copy(p, more)
	return p
}

func (t *tool) describe() *mcp.Tool {
	listed := maps.Clone(t.properties)
	maps.DeleteFunc(listed, func(_ string, p property) bool { return p.unlisted })
	schema := map[string]any{"type": "object", "properties": listed}
	if len(t.required) > 0 {
		schema["required"] = t.required
	}
	return &mcp.Tool{Name: t.name, Description: t.description, InputSchema: schema, Annotations: &t.annotations}
}

// call is one use of a tool.
type call struct {
	*connection
	tool      *tool
	arguments json.RawMessage
	// progress is nil unless the client has asked for it.
	progress   func(message string)
	takesTasks bool
	// ignored names the arguments that the tool does not have. It is set by decode.
	ignored []string
}

func (c *call) run(ctx context.Context) *mcp.CallToolResult {
	return orError(c.tool.run(ctx, c))
}

func orError(result *mcp.CallToolResult, err error) *mcp.CallToolResult {
	if err != nil {
		result = textResult(err.Error())
		result.IsError = true
	}
	return result
}

// decode reads the arguments into a struct. Null counts as left out.
func (c *call) decode(into any) error {
	var given map[string]json.RawMessage
	if raw := c.arguments; len(raw) > 0 && json.Unmarshal(raw, &given) != nil {
		return errors.New("the arguments must be an object")
	}
	maps.DeleteFunc(given, func(name string, value json.RawMessage) bool {
		_, known := c.tool.properties[name]
		if !known && len(c.ignored) < 10 {
			c.ignored = append(c.ignored, job.CutChars(name, 64))
		}
		return !known || string(value) == "null"
	})
	slices.Sort(c.ignored)
	for _, name := range c.tool.required {
		if given[name] == nil {
			return fmt.Errorf("%s is missing", name)
		}
	}
	for name, value := range given {
		// One at a time, so that the error can name the argument.
		err := json.Unmarshal(slices.Concat([]byte(`{"`+name+`":`), value, []byte("}")), into)
		if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped {
			return fmt.Errorf("%s must be of type %s", name, c.tool.properties[name].Type)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (c *call) ignoredHint() string {
	if len(c.ignored) == 0 {
		return ""
	}
	return "Ignored unknown arguments: " + strings.Join(c.ignored, ", ") + "."
}

func textResult(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

// jsonResult gives an object both as text and as structured content: each client shows only one.
func jsonResult(value any) (*mcp.CallToolResult, error) {
	result, err := jsonText(value)
	if err == nil {
		result.StructuredContent = json.RawMessage(result.Content[0].(*mcp.TextContent).Text)
	}
	return result, err
}

// jsonText gives a value as one text block, as the job tools do.
func jsonText(value any) (*mcp.CallToolResult, error) {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false) // a model reads this text
	err := encoder.Encode(value)
	return textResult(strings.TrimSuffix(encoded.String(), "\n")), err
}

// readOnly marks a tool that only reads, and only agentshim's own data.
func readOnly() mcp.ToolAnnotations {
	return mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}
}

package gemini

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/agent/acp"
)

// object is JSON that we write.
type object = map[string]any

// encode is given only strings and decoded JSON, so it cannot fail.
func encode(value any) json.RawMessage {
	encoded, _ := json.Marshal(value)
	return encoded
}

// record is a line of the transcript, or an object inside one. It keeps the fields that we do not read.
type record map[string]json.RawMessage

// The values of a message's "type" field.
const (
	typeUser  = "user"
	typeModel = "gemini"
)

// timestampLayout is how the transcript gives a time, in UTC.
const timestampLayout = "2006-01-02T15:04:05.000Z"

// text returns a field that is a string, or else "".
func (r record) text(field string) string {
	var text string
	_ = json.Unmarshal(r[field], &text)
	return text
}

// records returns a field that is a list of objects, or else nothing.
func (r record) records(field string) []record {
	var list []record
	_ = json.Unmarshal(r[field], &list)
	return slices.DeleteFunc(list, func(item record) bool { return item == nil })
}

// part is a piece of a message, in the terms of Google's API.
type part struct {
	Text             string
	Thought          bool
	FunctionCall     *function
	FunctionResponse *function
}

// function is a tool call, or the response to one.
type function struct {
	ID   string          `json:"id"`
	Name string          `json:"name"`
	Args json.RawMessage `json:"args,omitempty"`
}

// content is what a message or a reply holds, apart from thoughts.
type content struct {
	text      string
	calls     []function
	responses []function
}

func (c *content) add(parts []part) {
	for _, p := range parts {
		switch {
		case p.FunctionCall != nil:
			c.calls = append(c.calls, *p.FunctionCall)
		case p.FunctionResponse != nil:
			c.responses = append(c.responses, *p.FunctionResponse)
		case !p.Thought:
			c.text += p.Text
		}
	}
}

// contentOf reads a message's content, which is either a list of parts or a string.
func contentOf(message record) content {
	var parts []part
	if json.Unmarshal(message["content"], &parts) != nil {
		return content{text: message.text("content")}
	}
	var c content
	c.add(parts)
	return c
}

// isSessionContext reports whether a message is the one with which the CLI opens every history.
func isSessionContext(message record) bool {
	return strings.HasPrefix(contentOf(message).text, acp.SessionContextTag)
}

// isFromUser reports whether a message is a prompt or a set of tool results.
func isFromUser(message record) bool {
	return message.text("type") == typeUser && !isSessionContext(message)
}

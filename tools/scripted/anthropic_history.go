package scripted

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

type claudeBlock struct {
	Type      string `json:"type"`
	Text      string `json:"text"`
	ID        string `json:"id"`
	UseID     string `json:"tool_use_id"`
	Thinking  string `json:"thinking"`
	Signature string `json:"signature"`
}

// historyError checks a request's messages as the Messages API does. It returns the API's error message,
// or "" if the messages are valid.
func historyError(body string) string {
	var in struct {
		Messages []struct {
			Content json.RawMessage `json:"content"`
		} `json:"messages"`
	}
	_ = json.Unmarshal([]byte(body), &in) // parse has already accepted this body.
	// These are the ids of the previous message's tool calls that have no result yet.
	var unanswered []string
	for i, message := range in.Messages {
		var blocks []claudeBlock
		_ = json.Unmarshal(message.Content, &blocks) // Content that is a plain string has no blocks to check.
		var calls []string
		for j, b := range blocks {
			if problem := blockError(b, unanswered); problem != "" {
				return fmt.Sprintf("messages.%d.content.%d: %s", i, j, problem)
			}
			switch b.Type {
			case "tool_use":
				calls = append(calls, b.ID)
			case "tool_result":
				unanswered = slices.DeleteFunc(unanswered, func(id string) bool { return id == b.UseID })
			}
		}
		if len(unanswered) > 0 {
			return unansweredError(i-1, unanswered)
		}
		unanswered = calls
	}
	if len(unanswered) > 0 {
		return unansweredError(len(in.Messages)-1, unanswered)
	}
	return ""
}

func blockError(b claudeBlock, unanswered []string) string {
	switch {
	case b.Type == "text" && b.Text == "":
		return "text content blocks must be non-empty"
	case b.Type == "thinking" && b.Signature != signThought(b.Thinking):
		return "Invalid `signature` in `thinking` block"
	case b.Type == "tool_result" && !slices.Contains(unanswered, b.UseID):
		return "unexpected `tool_use_id` found in `tool_result` blocks: " + b.UseID
	}
	return ""
}

func unansweredError(message int, ids []string) string {
	const format = "messages.%d: `tool_use` ids were found without `tool_result` blocks immediately after: %s"
	return fmt.Sprintf(format, message, strings.Join(ids, ", "))
}

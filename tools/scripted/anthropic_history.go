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

// historyFlaw returns the Messages API's complaint about a request's messages, or "" if it has none.
func historyFlaw(body string) string {
	var in struct {
		Messages []struct {
			Content json.RawMessage `json:"content"`
		} `json:"messages"`
	}
	_ = json.Unmarshal([]byte(body), &in) // it has been parsed once already
	var unanswered []string
	for i, message := range in.Messages {
		var blocks []claudeBlock
		_ = json.Unmarshal(message.Content, &blocks) // a string has no blocks
		var calls []string
		for j, b := range blocks {
			if flaw := blockFlaw(b, unanswered); flaw != "" {
				return fmt.Sprintf("messages.%d.content.%d: %s", i, j, flaw)
			}
			switch b.Type {
			case "tool_use":
				calls = append(calls, b.ID)
			case "tool_result":
				unanswered = slices.DeleteFunc(unanswered, func(id string) bool { return id == b.UseID })
			}
		}
		if len(unanswered) > 0 {
			return unansweredFlaw(i-1, unanswered)
		}
		unanswered = calls
	}
	if len(unanswered) > 0 {
		return unansweredFlaw(len(in.Messages)-1, unanswered)
	}
	return ""
}

func blockFlaw(b claudeBlock, unanswered []string) string {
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

func unansweredFlaw(message int, ids []string) string {
	const flaw = "messages.%d: `tool_use` ids were found without `tool_result` blocks immediately after: %s"
	return fmt.Sprintf(flaw, message, strings.Join(ids, ", "))
}

package acp

import (
	"strings"
	"unicode"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/agentshim/agentshim/pkg/job"
)

// contentBlocks converts a prompt for session/prompt. Neighbouring text parts become one block,
// since an agent may put separators between blocks. Text is the only type of part, so there is one block.
func contentBlocks(prompt job.Prompt) []sdk.ContentBlock {
	return []sdk.ContentBlock{sdk.TextBlock(escape(prompt.Text()))}
}

// escape puts a zero-width space before a prompt that an agent would run as a command ("/", "$"),
// or that Gemini CLI would leave out of a resumed history ("/", "?", and the tags of its own messages).
func escape(text string) string {
	start := strings.TrimLeftFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
	for _, prefix := range []string{"/", "$", "?", SessionContextTag, "<hook_context>"} {
		if strings.HasPrefix(start, prefix) {
			return "\u200b" + text
		}
	}
	return text
}

package acp

import (
	"strings"
	"unicode"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/agentshim/agentshim/pkg/job"
)

// contentBlocks converts a prompt for session/prompt. Its texts become one block, since an agent may put separators between blocks.
func contentBlocks(prompt job.Prompt) []sdk.ContentBlock {
	blocks := []sdk.ContentBlock{sdk.TextBlock(escape(prompt.Text()))}
	for _, image := range prompt.Only(job.ImagePart) {
		blocks = append(blocks, sdk.ImageBlock(image.Base64(), image.MediaType))
	}
	return blocks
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

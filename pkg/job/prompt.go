package job

import (
	"context"
	"strings"

	"github.com/agentshim/agentshim/pkg/blob"
)

// Prompt is a message to an agent, as a list of parts.
type Prompt []Part

// PartType says how an agent is to take a part.
type PartType string

// TextPart is text for the model to read.
const TextPart PartType = "text"

// Part is one piece of a prompt.
type Part struct {
	Type    PartType `json:"type"`
	Content Text     `json:"content"`
}

// TextPrompt returns a prompt with one text part for each of texts that is not empty.
func TextPrompt(texts ...string) Prompt {
	var prompt Prompt
	for _, text := range texts {
		if text != "" {
			prompt = append(prompt, Part{Type: TextPart, Content: Text{Inline: text}})
		}
	}
	return prompt
}

// Size returns the length of all parts in bytes.
func (p Prompt) Size() int64 {
	var size int64
	for _, part := range p {
		size += part.Content.Size()
	}
	return size
}

// Load returns the prompt with each part's content in memory.
func (p Prompt) Load(ctx context.Context, blobs blob.Store) (Prompt, error) {
	loaded := make(Prompt, len(p))
	for i, part := range p {
		content, err := part.Content.Read(ctx, blobs)
		if err != nil {
			return nil, err
		}
		part.Content = Text{Inline: content}
		loaded[i] = part
	}
	return loaded, nil
}

// Text joins the text parts of a prompt that is in memory, with nothing between them.
func (p Prompt) Text() string {
	var text strings.Builder
	for _, part := range p {
		if part.Type == TextPart {
			text.WriteString(part.Content.Inline)
		}
	}
	return text.String()
}

// ReadText is Load followed by Text.
func (p Prompt) ReadText(ctx context.Context, blobs blob.Store) (string, error) {
	loaded, err := p.Load(ctx, blobs)
	return loaded.Text(), err
}

package job

import (
	"context"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/blob"
)

// Prompt is a message to an agent, as a list of parts.
type Prompt []Part

// PartType says how an agent is to take a part.
type PartType string

// The types of part. The last two are attachments.
const (
	// TextPart is text for the model to read.
	TextPart PartType = "text"
	// ImagePart is a file that the model is also shown.
	ImagePart PartType = "image"
	// FilePart is a file that the agent may read.
	FilePart PartType = "file"
)

// These bound the attachments of one message.
const (
	MaxAttachments     = 20
	MaxAttachmentBytes = 10 << 20
)

// Part is one piece of a prompt.
type Part struct {
	Type    PartType `json:"type"`
	Content Text     `json:"content"`
	// Name is what the caller calls an attachment. It may be anything, and so is never a path.
	Name string `json:"name,omitempty"`
	// MediaType is set for an image.
	MediaType string `json:"mediaType,omitempty"`
}

// Base64 encodes the content of a part that is in memory.
func (p Part) Base64() string { return base64.StdEncoding.EncodeToString([]byte(p.Content.Inline)) }

// Only returns the parts of those types.
func (p Prompt) Only(types ...PartType) Prompt {
	return slices.DeleteFunc(slices.Clone(p), func(part Part) bool { return !slices.Contains(types, part.Type) })
}

// HasAttachments reports whether any part is more than text.
func (p Prompt) HasAttachments() bool {
	return slices.ContainsFunc(p, func(part Part) bool { return part.Type != TextPart })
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
	loaded, err := p.Only(TextPart).Load(ctx, blobs)
	return loaded.Text(), err
}

// AttachmentNames returns the name of each attachment.
func (p Prompt) AttachmentNames() []string {
	var names []string
	for _, part := range p.Only(ImagePart, FilePart) {
		names = append(names, part.Name)
	}
	return names
}

// Texts returns the content of each text part.
func (p Prompt) Texts() []Text {
	var texts []Text
	for _, part := range p.Only(TextPart) {
		texts = append(texts, part.Content)
	}
	return texts
}

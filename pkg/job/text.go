package job

import (
	"context"
	"io"
	"strings"

	"github.com/agentshim/agentshim/pkg/blob"
)

// Text is a prompt, an answer or a list of events. A short text lies in the record itself, and a long one in a blob.
type Text struct {
	Inline string    `json:"inline,omitempty"`
	Blob   *blob.Ref `json:"blob,omitempty"`
}

// Size returns the text's length in bytes.
func (t Text) Size() int64 {
	if t.Blob != nil {
		return t.Blob.Size
	}
	return int64(len(t.Inline))
}

// Open returns a reader of the text.
func (t Text) Open(ctx context.Context, blobs blob.Store) io.Reader {
	if t.Blob == nil {
		return strings.NewReader(t.Inline)
	}
	return blob.NewReader(ctx, blobs, t.Blob)
}

// Read returns the whole text.
func (t Text) Read(ctx context.Context, blobs blob.Store) (string, error) {
	if t.Blob == nil {
		return t.Inline, nil
	}
	content, err := blob.Read(ctx, blobs, t.Blob)
	return string(content), err
}

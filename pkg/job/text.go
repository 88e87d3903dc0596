package job

import (
	"context"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/blob"
)

// Text is a prompt or an answer. A short one lies in the record, a long one on the bus.
type Text struct {
	Inline string    `json:"inline,omitempty"`
	Blob   *blob.Ref `json:"blob,omitempty"`
}

// Size is the text's length in bytes.
func (t Text) Size() int64 {
	if t.Blob != nil {
		return t.Blob.Size
	}
	return int64(len(t.Inline))
}

// CutBytes returns the longest start of text that has at most limit bytes and splits no character.
func CutBytes(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for least := max(limit-utf8.UTFMax+1, 0); limit > least && !utf8.RuneStart(text[limit]); {
		limit--
	}
	return text[:limit]
}

// CutChars returns the first limit characters of text.
func CutChars(text string, limit int) string {
	for at := range text {
		if limit == 0 {
			return text[:at]
		}
		limit--
	}
	return text
}

// OneLine returns up to limit characters from the start of text, with no line break or control character.
func OneLine(text string, limit int) string {
	isGap := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }
	return CutChars(strings.Join(strings.FieldsFunc(CutChars(text, 4*limit), isGap), " "), limit)
}

// Timestamp formats a time as ISO 8601 in UTC with milliseconds, and no time as "".
func Timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02T15:04:05.000Z")
}

// Read returns the whole text.
func (t Text) Read(ctx context.Context, blobs blob.Store) (string, error) {
	if t.Blob == nil {
		return t.Inline, nil
	}
	content, err := blob.Read(ctx, blobs, t.Blob)
	return string(content), err
}

package httpio

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/agentshim/agentshim/pkg/api"
)

// longestInline is the size up to which a value's copies are not worth avoiding.
const longestInline = 16 << 10

// SpliceStream returns the placeholder for a JSON string, whose text write gives when the reply is sent.
// If write fails, the connection is broken.
func SpliceStream(ctx context.Context, write func(text io.Writer) error) string {
	placeholder := newPlaceholder()
	addSplice(ctx, placeholder, func(out io.Writer) error {
		// The decoder holds back a character that is split between two writes.
		text := transform.NewWriter(newEscaper(out), unicode.UTF8.NewDecoder())
		if err := write(text); err != nil {
			return err
		}
		return text.Close()
	})
	return placeholder
}

// SpliceText returns a short text as it is, and a placeholder for a long one.
func SpliceText(ctx context.Context, text string) string {
	if len(text) <= longestInline {
		return text
	}
	return SpliceStream(ctx, func(out io.Writer) error {
		_, err := io.Copy(out, io.NewSectionReader(strings.NewReader(text), 0, int64(len(text)))) // this copies it in pieces
		return err
	})
}

// SpliceResult returns a tool's result with placeholders for its long values.
func SpliceResult(ctx context.Context, result api.ToolResult) api.ToolResult {
	result.Structured = spliceJSON(ctx, result.Structured)
	for i := range result.Content {
		block := &result.Content[i]
		block.Text = SpliceText(ctx, block.Text)
		block.Data = SpliceBytes(ctx, block.Data)
		if block.Resource != nil {
			block.Resource.Blob = SpliceBytes(ctx, block.Resource.Blob)
		}
	}
	return result
}

// spliceJSON takes compact JSON, since a line break would end a server-sent event.
func spliceJSON(ctx context.Context, value json.RawMessage) json.RawMessage {
	if len(value) <= longestInline {
		return value
	}
	placeholder := `"` + newPlaceholder() + `"`
	addSplice(ctx, placeholder, func(out io.Writer) error {
		_, err := out.Write(value)
		return err
	})
	return json.RawMessage(placeholder)
}

// SpliceBytes returns the bytes whose base64 is the placeholder.
func SpliceBytes(ctx context.Context, data []byte) []byte {
	if len(data) <= longestInline {
		return data
	}
	placeholder := newPlaceholder()
	addSplice(ctx, placeholder, func(out io.Writer) error {
		var encoded []byte
		for piece := range slices.Chunk(data, writeBytes/4*3) {
			encoded = base64.StdEncoding.AppendEncode(encoded[:0], piece)
			if _, err := out.Write(encoded); err != nil {
				return err
			}
		}
		return nil
	})
	standIn, _ := base64.StdEncoding.DecodeString(placeholder) // every placeholder is valid base64
	return standIn
}

// escaper writes text as the inside of a JSON string. Each write must hold whole characters.
type escaper struct {
	out     io.Writer
	encoded bytes.Buffer
	encoder *json.Encoder
}

func newEscaper(out io.Writer) *escaper {
	e := &escaper{out: out}
	e.encoder = json.NewEncoder(&e.encoded)
	e.encoder.SetEscapeHTML(false)
	return e
}

func (e *escaper) Write(text []byte) (int, error) {
	e.encoded.Reset()
	_ = e.encoder.Encode(string(text)) // a string, written to memory
	quoted := e.encoded.Bytes()
	_, err := e.out.Write(quoted[len(`"`) : len(quoted)-len("\"\n")])
	return len(text), err
}

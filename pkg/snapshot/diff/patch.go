package diff

import (
	"context"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
)

// Scope says how much of a conversation a patch covers.
type Scope int

const (
	// Turn covers what one turn changed.
	Turn Scope = iota
	// SinceStart covers that turn and all before it.
	SinceStart
)

// ReadAll returns a job's whole patch, as `git apply` takes it. It is always valid UTF-8.
func ReadAll(ctx context.Context, blobs blob.Store, changes *job.Changes, scope Scope) (string, error) {
	return Read(ctx, blobs, changes, scope, 0, math.MaxInt32)
}

// Read returns a job's patch without its first offset characters.
// If more than size bytes remain, the result is longer than size, but may stop before the patch ends.
func Read(ctx context.Context, blobs blob.Store, changes *job.Changes, scope Scope, offset, size int) (string, error) {
	// A turn that changed nothing has an earlier turn's set as its head.
	if scope == Turn && len(changes.Files) == 0 {
		return "", nil
	}
	set, err := Load(ctx, blobs, changes.Head)
	if err != nil {
		return "", err
	}
	if !set.IsCurrent() {
		return set.wholeFiles.readPatch(ctx, blobs, scope, offset, size)
	}
	files := set.Turn
	if scope == SinceStart {
		files = set.Total
	}
	return joinPatches(set.NewReader(ctx, blobs), files, offset, size)
}

// joinPatches is Read for a list of files. It fetches only the pieces that it returns a part of.
func joinPatches(reader *Reader, files []File, offset, size int) (string, error) {
	patch := skippingBuilder{skip: offset}
	for _, file := range files {
		if file.LeftOut != "" {
			patch.add(leftOutLine(file.Path, file.LeftOut))
		}
	}
	for _, file := range files {
		if patch.text.Len() > size {
			break
		}
		if file.Patch.Chars <= patch.skip {
			patch.skip -= file.Patch.Chars
			continue
		}
		content, err := reader.Read(file.Patch)
		if err != nil {
			return "", err
		}
		patch.add(string(content))
	}
	return patch.text.String(), nil
}

// skippingBuilder builds a text without its first characters.
type skippingBuilder struct {
	// skip is how many characters are still to be dropped.
	skip int
	text strings.Builder
}

func (b *skippingBuilder) add(text string) {
	skipped := job.CutChars(text, b.skip)
	b.skip -= utf8.RuneCountInString(skipped)
	b.text.WriteString(text[len(skipped):])
}

// leftOutLine returns the line for a file without a patch. It goes at the top of the patch, where git ignores it.
func leftOutLine(path, reason string) string {
	return fmt.Sprintf("# left out, %s: %s\n", reason, quote(path))
}

// quote returns a path as git reads it in a patch: in quotes and with octal escapes, unless it is plain ASCII without spaces.
func quote(path string) string {
	var escaped strings.Builder
	for _, b := range []byte(path) {
		if b < ' ' || b > '~' || b == '"' || b == '\\' {
			fmt.Fprintf(&escaped, `\%03o`, b)
		} else {
			escaped.WriteByte(b)
		}
	}
	if escaped.String() == path && !strings.Contains(path, " ") {
		return path
	}
	return `"` + escaped.String() + `"`
}

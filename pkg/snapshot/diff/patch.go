package diff

import (
	"context"
	"fmt"
	"io"
	"strings"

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

// Patch is a job's patch, as `git apply` takes it. It is always valid UTF-8.
type Patch interface {
	// Size returns about how many bytes the patch has.
	Size() int64
	// Write streams the patch. If out is a Page, it reads no more than that needs. After an error, what it has written must be discarded.
	Write(out io.Writer) error
	// EachChange visits the changed files, without reading their patches.
	EachChange(visit func(Change)) error
	// Only returns the part of the patch that is about one path.
	Only(path string) Patch
}

// Change says that a path has changed.
type Change struct {
	Path string
	// IsAdded and IsDeleted are both false if the path is there before and after, or if that is not known.
	IsAdded, IsDeleted bool
	// Version differs whenever the path's patch does. It is empty in a set of the first release.
	Version string
}

// Page is a writer that keeps only part of a text.
type Page interface {
	io.Writer
	// Skip takes that many characters as written, if they all come before the part that it keeps.
	Skip(chars int) bool
	// IsFull reports whether it ignores all further writes.
	IsFull() bool
}

// Open returns a patch that can be read until ctx ends. It tells reserve, in one call or several, of all the memory that it and
// Patch.Write are going to take, and stops if that fails. That is a few MiB, however long the patch and the history are.
// Only a set of format 1 takes more: a little for each path, and its largest file.
func Open(ctx context.Context, blobs blob.Store, changes *job.Changes, scope Scope, reserve func(bytes int64) error) (Patch, error) {
	// A turn that changed nothing has an earlier turn's set as its head.
	if changes.Head == nil || (scope == Turn && len(changes.Files) == 0) {
		return &releasedPatch{}, nil
	}
	if err := reserve(streamBytes); err != nil {
		return nil, err
	}
	set, err := openStored(ctx, blobs, changes.Head)
	if err != nil {
		return nil, err
	}
	if set.isFormat1 {
		return openReleased(ctx, blobs, changes.Head, scope, reserve)
	}
	return openPieces(set, scope, reserve)
}

// asPage returns out, or a page that keeps all that is written to out.
func asPage(out io.Writer) Page {
	if page, ok := out.(Page); ok {
		return page
	}
	return wholeText{out}
}

type wholeText struct{ io.Writer }

func (wholeText) Skip(int) bool { return false }
func (wholeText) IsFull() bool  { return false }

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

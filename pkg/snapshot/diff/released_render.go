package diff

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strings"

	linediff "github.com/rogpeppe/go-internal/diff"
)

// writePatch writes the change as `git apply` takes it. That is always valid UTF-8, because a file that is not counts as binary.
func (c wholeChange) writePatch(to io.Writer) error {
	out := bufio.NewWriter(to) // it keeps its first error for Flush, so no write below is checked
	if c.changesType() {
		// git has no single patch that turns a file into a link, or back.
		writeFilePatch(out, c.path, c.before, nil)
		writeFilePatch(out, c.path, nil, c.after)
	} else {
		writeFilePatch(out, c.path, c.before, c.after)
	}
	return out.Flush()
}

func (c wholeChange) changesType() bool {
	return c.before != nil && c.after != nil && (c.before.Mode == Symlink) != (c.after.Mode == Symlink)
}

// writeFilePatch writes the patch for one path. At most one of before and after is nil.
func writeFilePatch(out *bufio.Writer, path string, before, after *Content) {
	oldName := quote("a/" + path)
	newName := quote("b/" + path)
	fmt.Fprintf(out, "diff --git %s %s\n", oldName, newName)

	unchangedMode := ""
	switch {
	case before == nil:
		fmt.Fprintf(out, "new file mode %o\n", after.Mode)
		oldName = "/dev/null"
	case after == nil:
		fmt.Fprintf(out, "deleted file mode %o\n", before.Mode)
		newName = "/dev/null"
	case before.Mode != after.Mode:
		fmt.Fprintf(out, "old mode %o\nnew mode %o\n", before.Mode, after.Mode)
	default:
		unchangedMode = fmt.Sprintf(" %o", after.Mode)
	}

	if bytes.Equal(before.bytes(), after.bytes()) {
		return
	}
	if IsText(before.bytes()) && IsText(after.bytes()) {
		fmt.Fprintf(out, "index %.10s..%.10s%s\n", before.objectID(), after.objectID(), unchangedMode)
		fmt.Fprintf(out, "--- %s\n+++ %s\n", oldName, newName)
		writeHunks(out, before.bytes(), after.bytes())
		return
	}
	// git checks the full IDs before it applies a binary patch.
	fmt.Fprintf(out, "index %s..%s%s\nGIT binary patch\n", before.objectID(), after.objectID(), unchangedMode)
	writeLiteral(out, after.bytes())
}

// bytes returns nil for a path that does not exist.
func (c *Content) bytes() []byte {
	if c == nil {
		return nil
	}
	return c.Content
}

// objectID returns git's ID for the content, which is all zeros for a path that does not exist.
func (c *Content) objectID() string {
	if c == nil {
		return strings.Repeat("0", 2*sha1.Size)
	}
	digest := sha1.New()
	fmt.Fprintf(digest, "blob %d\x00", len(c.Content))
	digest.Write(c.Content)
	return hex.EncodeToString(digest.Sum(nil))
}

// writeHunks writes the difference between two texts. Most large changes add or delete a whole file, and need no search for common lines.
func writeHunks(out *bufio.Writer, before, after []byte) {
	switch {
	case len(before) == 0:
		fmt.Fprintf(out, "@@ -0,0 +1,%d @@\n", countLines(after))
		writeLines(out, '+', after)
	case len(after) == 0:
		fmt.Fprintf(out, "@@ -1,%d +0,0 @@\n", countLines(before))
		writeLines(out, '-', before)
	default:
		const headerLines = 3
		parts := bytes.SplitAfterN(linediff.Diff("", before, "", after), []byte("\n"), headerLines+1)
		_, _ = out.Write(parts[headerLines])
	}
}

func countLines(text []byte) int {
	newline := []byte("\n")
	return bytes.Count(bytes.TrimSuffix(text, newline), newline) + 1
}

func writeLines(out *bufio.Writer, sign byte, text []byte) {
	for line := range bytes.Lines(text) {
		_ = out.WriteByte(sign)
		_, _ = out.Write(line)
	}
	if !bytes.HasSuffix(text, []byte("\n")) {
		_, _ = out.WriteString("\n\\ No newline at end of file\n")
	}
}

const (
	// base85Digits is git's alphabet, which is not that of encoding/ascii85.
	base85Digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
	// lengthLetters has the letter for each length that a line of a binary patch can have, from 1 on.
	lengthLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
)

// writeLiteral writes content in git's binary form: deflated, and then in lines of base 85 that each start with their length.
func writeLiteral(out *bufio.Writer, content []byte) {
	fmt.Fprintf(out, "literal %d\n", len(content))
	lines := &literalLines{out: out}
	// With a valid level, and a writer that never fails, none of these calls can fail.
	deflater, _ := zlib.NewWriterLevel(lines, zlib.BestSpeed)
	_, _ = deflater.Write(content)
	_ = deflater.Close()
	lines.flush()
	_ = out.WriteByte('\n')
}

// literalLines writes deflated bytes as the lines of a binary patch.
type literalLines struct {
	out  *bufio.Writer
	line []byte
}

func (l *literalLines) Write(deflated []byte) (int, error) {
	for _, b := range deflated {
		l.line = append(l.line, b)
		if len(l.line) == len(lengthLetters) {
			l.flush()
		}
	}
	return len(deflated), nil
}

func (l *literalLines) flush() {
	if len(l.line) == 0 {
		return
	}
	_ = l.out.WriteByte(lengthLetters[len(l.line)-1])
	for group := range slices.Chunk(l.line, 4) {
		writeBase85(l.out, group)
	}
	_ = l.out.WriteByte('\n')
	l.line = l.line[:0]
}

// writeBase85 writes up to four bytes as five digits.
func writeBase85(out *bufio.Writer, group []byte) {
	var padded [4]byte
	copy(padded[:], group)
	value := binary.BigEndian.Uint32(padded[:])
	var digits [5]byte
	for i := len(digits) - 1; i >= 0; i-- {
		digits[i] = base85Digits[value%85]
		value /= 85
	}
	_, _ = out.Write(append(out.AvailableBuffer(), digits[:]...))
}

package diff

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	linediff "github.com/rogpeppe/go-internal/diff"
)

// patch renders the set as `git apply` takes it, up to the first file that ends beyond size bytes.
// It is always valid UTF-8: a file that is not counts as binary.
func (s *setV1) patch(size int) string {
	var patch strings.Builder
	for _, path := range s.TooLarge {
		patch.WriteString(leftOutLine(path, TooLarge))
	}
	for _, c := range s.Changes {
		if patch.Len() > size {
			break
		}
		if c.Before != nil && c.After != nil && (c.Before.Mode == Symlink) != (c.After.Mode == Symlink) {
			writeChange(&patch, c.Path, c.Before, nil)
			c.Before = nil
		}
		writeChange(&patch, c.Path, c.Before, c.After)
	}
	return patch.String()
}

func writeChange(out *strings.Builder, path string, before, after *Content) {
	from := quote("a/" + path)
	to := quote("b/" + path)
	sameMode := ""
	fmt.Fprintf(out, "diff --git %s %s\n", from, to)
	switch {
	case before == nil:
		fmt.Fprintf(out, "new file mode %o\n", after.Mode)
		from = "/dev/null"
	case after == nil:
		fmt.Fprintf(out, "deleted file mode %o\n", before.Mode)
		to = "/dev/null"
	case before.Mode != after.Mode:
		fmt.Fprintf(out, "old mode %o\nnew mode %o\n", before.Mode, after.Mode)
	default:
		sameMode = fmt.Sprintf(" %o", after.Mode)
	}
	old := before.content()
	now := after.content()
	switch index := "index %.*s..%.*s%s\n"; {
	case bytes.Equal(old, now):
	case IsText(old) && IsText(now):
		fmt.Fprintf(out, index+"--- %s\n+++ %s\n", 10, before.id(), 10, after.id(), sameMode, from, to)
		writeHunks(out, old, now)
	default:
		fmt.Fprintf(out, index+"GIT binary patch\n", 40, before.id(), 40, after.id(), sameMode)
		writeLiteral(out, now)
	}
}

func writeHunks(out *strings.Builder, old, now []byte) {
	if len(old) > 0 && len(now) > 0 {
		out.Write(bytes.SplitAfterN(linediff.Diff("", old, "", now), []byte("\n"), 4)[3]) // without its own three lines of header
		return
	}
	// Most large changes are whole files, which have no lines to match.
	content := now
	sign := byte('+')
	header := "@@ -0,0 +1,%d @@\n"
	if len(now) == 0 {
		content = old
		sign = '-'
		header = "@@ -1,%d +0,0 @@\n"
	}
	unended, isWhole := bytes.CutSuffix(content, []byte("\n"))
	fmt.Fprintf(out, header, bytes.Count(unended, []byte("\n"))+1)
	for line := range bytes.Lines(content) {
		out.WriteByte(sign)
		out.Write(line)
	}
	if !isWhole {
		out.WriteString("\n\\ No newline at end of file\n")
	}
}

func (v *Content) content() []byte {
	if v == nil {
		return nil
	}
	return v.Content
}

// id is git's name for the content, which it checks before it applies a binary patch.
func (v *Content) id() string {
	if v == nil {
		return strings.Repeat("0", 2*sha1.Size)
	}
	digest := sha1.New()
	fmt.Fprintf(digest, "blob %d\x00", len(v.Content))
	digest.Write(v.Content)
	return hex.EncodeToString(digest.Sum(nil))
}

// writeLiteral writes git's binary form: deflated, in lines of base 85 that each start with their length as a letter.
func writeLiteral(out *strings.Builder, content []byte) {
	const digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
	var deflated bytes.Buffer
	deflater, _ := zlib.NewWriterLevel(&deflated, zlib.BestSpeed) // with a valid level, and into memory, nothing fails
	_, _ = deflater.Write(content)
	_ = deflater.Close()
	fmt.Fprintf(out, "literal %d\n", len(content))
	for line := range slices.Chunk(deflated.Bytes(), 52) {
		out.WriteByte(digits[9+len(line)])
		for group := range slices.Chunk(line, 4) {
			var padded [4]byte
			copy(padded[:], group)
			for value, place := binary.BigEndian.Uint32(padded[:]), uint32(85*85*85*85); place > 0; place /= 85 {
				out.WriteByte(digits[value/place%85])
			}
		}
		out.WriteByte('\n')
	}
	out.WriteByte('\n')
}

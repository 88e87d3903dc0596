package workspace

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/disk"
)

// maxLineBytes is how much is looked at of a transcript's line. What says whose result it is stands near its start.
const maxLineBytes = 64 << 10

// TranscriptTail reads what a CLI adds to its transcript. It is not safe for concurrent use.
type TranscriptTail struct {
	transcript *Transcript
	// read is how much of each file has been read.
	read FileSizes
}

// Tail returns a reader of the lines that are added from the start of the turn on.
func (w *TranscriptWatch) Tail() *TranscriptTail {
	read := FileSizes{}
	maps.Copy(read, w.atPrompt)
	return &TranscriptTail{transcript: w.transcript, read: read}
}

// Read visits the start of each new line that is whole. It passes over what it cannot read.
func (t *TranscriptTail) Read(visit func(line []byte)) {
	tree := t.transcript.tree
	anchor, err := os.OpenRoot(tree.Anchor)
	if err != nil {
		return
	}
	defer anchor.Close()
	for path, size := range t.transcript.Sizes() {
		if size < t.read[path] {
			t.read[path] = 0 // The CLI has written it anew.
		}
		if size == t.read[path] {
			continue
		}
		file, err := disk.OpenToRead(anchor, filepath.Join(tree.Dir, path))
		if err != nil {
			continue
		}
		t.read[path] += visitLines(io.NewSectionReader(file, t.read[path], size-t.read[path]), maxLineBytes, visit)
		_ = file.Close()
	}
}

// visitLines visits up to limit bytes of each whole line, and returns the length of those lines.
func visitLines(text io.Reader, limit int, visit func(line []byte)) (visited int64) {
	reader := bufio.NewReader(text)
	var start []byte
	var length int64
	for {
		piece, err := reader.ReadSlice('\n')
		length += int64(len(piece))
		start = append(start, piece[:min(len(piece), limit-len(start))]...)
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if err != nil {
			return visited
		}
		visit(start)
		visited += length
		start = start[:0]
		length = 0
	}
}

// maxSearchedLineBytes holds a message with all of its images.
const maxSearchedLineBytes = 32 << 20

// Missing returns those of the words that the transcript lacks. It passes over the lines that skip, which may be nil, picks.
func (t *Transcript) Missing(words []string, skip func(line []byte) bool) []string {
	anchor, err := os.OpenRoot(t.tree.Anchor)
	if err != nil {
		return words
	}
	defer anchor.Close()
	missing := slices.Clone(words)
	for path, size := range t.Sizes() {
		file, err := disk.OpenToRead(anchor, filepath.Join(t.tree.Dir, path))
		if err != nil {
			continue
		}
		// A database need not end in a line break.
		text := io.MultiReader(io.NewSectionReader(file, 0, size), strings.NewReader("\n"))
		visitLines(text, maxSearchedLineBytes, func(line []byte) {
			if skip == nil || !skip(line) {
				missing = slices.DeleteFunc(missing, func(word string) bool { return bytes.Contains(line, []byte(word)) })
			}
		})
		_ = file.Close()
	}
	return missing
}

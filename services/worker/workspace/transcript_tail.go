package workspace

import (
	"bufio"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"syscall"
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
		// The agent may have put a pipe in the file's place.
		file, err := anchor.OpenFile(filepath.Join(tree.Dir, path), os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			continue
		}
		t.read[path] += visitLines(io.NewSectionReader(file, t.read[path], size-t.read[path]), visit)
		_ = file.Close()
	}
}

// visitLines returns the length of the lines that it has visited.
func visitLines(text io.Reader, visit func(line []byte)) (visited int64) {
	reader := bufio.NewReader(text)
	var start []byte
	var length int64
	for {
		piece, err := reader.ReadSlice('\n')
		length += int64(len(piece))
		start = append(start, piece[:min(len(piece), maxLineBytes-len(start))]...)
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

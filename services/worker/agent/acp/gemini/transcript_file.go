package gemini

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/agentshim/agentshim/services/worker/agent"
)

const maxTranscriptBytes = 1 << 30

// transcriptFile is a transcript as it was read. It is valid while home is open.
type transcriptFile struct {
	home    *os.Root
	name    string
	history *history
	// endsLine reports that the file ends with a newline, as it may not after the CLI was killed.
	endsLine bool
	// stubs names the transcripts beside this one that hold no conversation.
	stubs []string
}

// findTranscript returns the first transcript whose name has the suffix and that is no stub, or nil.
func findTranscript(home *os.Root, suffix string) (*transcriptFile, error) {
	names, err := fs.Glob(home.FS(), path.Join(chatsDir, "session-*.jsonl"))
	if err != nil {
		return nil, err
	}
	var found *transcriptFile
	var stubs []string
	for _, name := range names {
		log, err := agent.ReadRegular(home, name, maxTranscriptBytes)
		if err != nil {
			return nil, err
		}
		if len(log) == maxTranscriptBytes {
			return nil, fmt.Errorf("%w: its transcript is over %d MiB", agent.ErrNoSession, maxTranscriptBytes>>20)
		}
		h := readHistory(log)
		switch {
		case h.isStub():
			stubs = append(stubs, name)
		case found == nil && strings.HasSuffix(name, suffix):
			found = &transcriptFile{home: home, name: name, history: h, endsLine: bytes.HasSuffix(log, []byte("\n"))}
		}
	}
	if found != nil {
		found.stubs = stubs
	}
	return found, nil
}

// removeStubs keeps the CLI from taking a newer stub for the conversation.
func (f *transcriptFile) removeStubs() error {
	var errs []error
	for _, stub := range f.stubs {
		errs = append(errs, f.home.Remove(stub))
	}
	return errors.Join(errs...)
}

func (f *transcriptFile) append(lines []any) error {
	if len(lines) == 0 {
		return nil
	}
	data := encodeLines(lines)
	if !f.endsLine {
		data = append([]byte("\n"), data...)
	}
	return writeFile(f.home, f.name, os.O_APPEND, data)
}

// replace keeps the old file until the new one is complete.
func (f *transcriptFile) replace(lines []any) error {
	temporary := path.Join(geminiDir, "transcript.new")
	if err := f.home.RemoveAll(temporary); err != nil {
		return err
	}
	if err := writeFile(f.home, temporary, os.O_CREATE|os.O_EXCL, encodeLines(lines)); err != nil {
		return err
	}
	return f.home.Rename(temporary, f.name)
}

// writeFile does not block if the agent has swapped the file for a pipe.
func writeFile(home *os.Root, name string, flags int, data []byte) error {
	file, err := home.OpenFile(name, os.O_WRONLY|syscall.O_NONBLOCK|flags, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

func encodeLines(lines []any) []byte {
	var data []byte
	for _, line := range lines {
		data = append(data, encode(line)...)
		data = append(data, '\n')
	}
	return data
}

package acp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"syscall"
	"time"

	"golang.org/x/mod/semver"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// replayEnd is put last in the history for an older CLI, which replays the history after it has
// answered session/load. It leaves messages that start with a slash out of what the model sees.
const (
	replayEnd   = "/agentshim-replay-end"
	replayEndID = "agentshim-replay-end"
)

const maxTranscriptBytes = 1 << 30

// isOlder reports whether a version of the CLI may need help to load even a sound transcript.
func isOlder(version string) bool {
	return semver.IsValid("v"+version) && semver.Compare("v"+version, "v0.72.0") < 0
}

// transcript is the file in which Gemini CLI keeps a conversation. Its format is the CLI's private
// one, so a line is never changed unless we know every line and have tested the CLI.
type transcript struct {
	home      string
	sessionID string
}

// transcriptFile is a transcript as it was read.
type transcriptFile struct {
	name string
	*history
	// endsLine says that the next record can be appended as it is.
	endsLine bool
}

// read returns the conversation's file, or nil if there is none that we can tell, and the stubs beside it.
func (t transcript) read(home *os.Root) (found *transcriptFile, stubs []string, err error) {
	names, err := fs.Glob(home.FS(), path.Join(chatsDir, "session-*.jsonl"))
	if err != nil {
		return nil, nil, err
	}
	for _, name := range names {
		log, err := agent.ReadRegular(home, name, maxTranscriptBytes)
		if err != nil {
			return nil, nil, err
		}
		if len(log) == maxTranscriptBytes {
			return nil, nil, fmt.Errorf("%w: its transcript is over %d MiB", agent.ErrNoSession, maxTranscriptBytes>>20)
		}
		switch h := readHistory(log); {
		case h.isStub():
			stubs = append(stubs, name)
		case found == nil && strings.HasSuffix(name, t.suffix()):
			found = &transcriptFile{name: name, history: h, endsLine: bytes.HasSuffix(log, []byte("\n"))}
		}
	}
	return found, stubs, nil
}

func (t transcript) suffix() string { return "-" + t.sessionID[:min(8, len(t.sessionID))] + ".jsonl" }

// use calls do with the conversation's file, if there is one.
func (t transcript) use(do func(home *os.Root, file *transcriptFile, stubs []string) error) error {
	home, err := os.OpenRoot(t.home)
	if err != nil {
		return err
	}
	defer home.Close()
	file, stubs, err := t.read(home)
	if file == nil {
		return err
	}
	return do(home, file, stubs)
}

// prepare readies the transcript for session/load. It returns the message that will end the replay,
// if that may come after the response.
func (t transcript) prepare(version string, isTested func() bool) (marker string, err error) {
	err = t.use(func(home *os.Root, file *transcriptFile, stubs []string) error {
		var errs []error
		for _, stub := range stubs { // the CLI would take a later one for the conversation
			errs = append(errs, home.Remove(stub))
		}
		if !isOlder(version) {
			return errors.Join(append(errs, file.append(home, file.repairs()))...)
		}
		marker = replayEnd
		return errors.Join(append(errs, t.prepareForOlder(home, file, isTested()))...)
	})
	return marker, err
}

// repairs returns the records to append for a CLI that loads a sound transcript correctly.
func (h *history) repairs() []any {
	if h.unknown {
		return nil
	}
	messages := h.messages()
	repaired := repair(messages)
	if h.patchedHeader || !startsWith(repaired, messages) {
		return h.snapshot(repaired)
	}
	var records []any
	for _, message := range repaired[len(messages):] {
		records = append(records, message)
	}
	return records
}

// snapshot returns the records that replace all before them.
func (h *history) snapshot(messages []record) []any {
	return []any{h.header, object{"$set": object{"messages": messages}}}
}

// prepareForOlder always repairs the history, since such a CLI would send each tool result twice.
func (t transcript) prepareForOlder(home *os.Root, file *transcriptFile, tested bool) error {
	marker := record{
		"id": encode(replayEndID), "timestamp": encode("2000-01-01T00:00:00.000Z"), "type": encode("user"), "content": encode(replayEnd),
	}
	snapshot := file.snapshot(append(repair(file.messages()), marker))
	var err error
	if file.unknown || file.torn || !tested {
		err = file.append(home, snapshot)
	} else {
		// The CLI adds a copy of the whole history at each load, so the file would grow without bound.
		err = file.replace(home, snapshot)
	}
	if err != nil {
		return err
	}
	// The name carries a minute, and session/load buries the history if that is the present one.
	return home.Rename(file.name, path.Join(chatsDir, "session-2000-01-01T00-00"+t.suffix()))
}

// addCalls writes down calls that an older CLI was running when it was killed. It does so itself
// only when a call has ended.
func (t transcript) addCalls(calls []function) error {
	now := time.Now().UTC().Format("2006-01-02T15:04:05.000Z")
	filed := make([]object, len(calls))
	for i, call := range calls {
		filed[i] = object{"id": call.ID, "name": call.Name, "args": call.Args, "timestamp": now}
	}
	return t.use(func(home *os.Root, file *transcriptFile, _ []string) error {
		return file.append(home, []any{object{"id": job.NewToken(), "timestamp": now, "type": "gemini", "content": "", "toolCalls": filed}})
	})
}

// messages returns the conversation, or nothing if it cannot be read.
func (t transcript) messages() (messages []record) {
	_ = t.use(func(_ *os.Root, file *transcriptFile, _ []string) error {
		messages = file.messages()
		return nil
	})
	return messages
}

// modelAtEnd is how the line of an answer ends.
var modelAtEnd = regexp.MustCompile(`"model":"([^"]+)"}\n`)

// lastModel returns the model of the answer that was written last, or "". It is asked after every
// turn, so it reads only the file's end.
func (t transcript) lastModel() string {
	const tailBytes = 512
	home, err := os.OpenRoot(t.home)
	if err != nil {
		return ""
	}
	defer home.Close()
	names, _ := fs.Glob(home.FS(), path.Join(chatsDir, "session-*"+t.suffix()))
	if len(names) == 0 {
		return ""
	}
	file, err := home.OpenFile(names[0], os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd) // which fails for a pipe
	if err != nil {
		return ""
	}
	tail := make([]byte, tailBytes)
	length, _ := file.ReadAt(tail, max(size-tailBytes, 0))
	matches := modelAtEnd.FindAllSubmatch(tail[:length], -1)
	if len(matches) == 0 {
		return ""
	}
	return string(matches[len(matches)-1][1])
}

func (f *transcriptFile) append(home *os.Root, records []any) error {
	if len(records) == 0 {
		return nil
	}
	data := encodeLines(records)
	if !f.endsLine {
		data = append([]byte("\n"), data...)
	}
	return write(home, f.name, os.O_APPEND, data)
}

// replace lets the old file go only when the new one is complete.
func (f *transcriptFile) replace(home *os.Root, records []any) error {
	temporary := path.Join(geminiDir, "transcript.new")
	if err := home.RemoveAll(temporary); err != nil {
		return err
	}
	if err := write(home, temporary, os.O_CREATE|os.O_EXCL, encodeLines(records)); err != nil {
		return err
	}
	return home.Rename(temporary, f.name)
}

func write(home *os.Root, name string, flags int, data []byte) error {
	file, err := home.OpenFile(name, os.O_WRONLY|syscall.O_NONBLOCK|flags, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

func encodeLines(records []any) (lines []byte) {
	for _, r := range records {
		lines = append(lines, encode(r)...)
		lines = append(lines, '\n')
	}
	return lines
}

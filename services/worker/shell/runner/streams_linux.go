package runner

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// maxLineBytes is how much of a line of output is looked at.
const maxLineBytes = 4 << 10

// streams are a command's standard streams. Its output passes through the server, unless it goes to a terminal.
// That shows what the sandbox has refused, and keeps the CLI's own files out of the command's hands.
type streams struct {
	forCommand []uintptr
	// stderr is the CLI's.
	stderr *os.File
	relays []*relay
	// toClose are closed as the client is answered, and outputs once the relays have ended too.
	toClose []*os.File
	outputs []*os.File
	running sync.WaitGroup
}

// openStreams takes over the client's three descriptors. It calls onLine with each line of output that may tell of a refusal.
func openStreams(descriptors []int, onLine func(string)) (*streams, error) {
	stdin := os.NewFile(uintptr(descriptors[0]), "stdin")
	stdout := os.NewFile(uintptr(descriptors[1]), "stdout")
	stderr := os.NewFile(uintptr(descriptors[2]), "stderr")
	s := &streams{stderr: stderr, toClose: []*os.File{stdin}, outputs: []*os.File{stdout, stderr}}
	s.forCommand = []uintptr{uintptr(descriptors[0]), uintptr(descriptors[1]), uintptr(descriptors[2])}
	if _, err := unix.IoctlGetTermios(descriptors[1], unix.TCGETS); err == nil {
		return s, nil
	}
	var err error
	s.forCommand[1], err = s.addRelay(stdout, onLine)
	s.forCommand[2] = s.forCommand[1] // One pipe keeps the two in order.
	if err == nil && !isSameFile(stdout, stderr) {
		s.forCommand[2], err = s.addRelay(stderr, onLine)
	}
	if err != nil {
		s.release()
		return nil, err
	}
	return s, nil
}

func isSameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// addRelay returns the descriptor that the command writes to.
func (s *streams) addRelay(to *os.File, onLine func(string)) (uintptr, error) {
	from, input, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	r := &relay{from: from, to: to, lines: lineWatcher{onLine: onLine}, flushed: make(chan struct{})}
	s.relays = append(s.relays, r)
	s.toClose = append(s.toClose, input)
	s.running.Go(r.run)
	return input.Fd(), nil // Fd makes it block, as the command expects.
}

// flush returns when the CLI has all that was written so far. It may be called once, before release.
func (s *streams) flush() {
	for _, r := range s.relays {
		_ = r.from.SetReadDeadline(time.Now())
		<-r.flushed
	}
}

// release lets the relays end with the last process that writes to them.
func (s *streams) release() {
	for _, file := range s.toClose {
		_ = file.Close()
	}
	go func() {
		s.running.Wait()
		for _, file := range s.outputs {
			_ = file.Close()
		}
	}()
}

// relay copies one stream of output.
type relay struct {
	from, to *os.File
	lines    lineWatcher
	flushed  chan struct{}
}

func (r *relay) run() {
	defer r.from.Close()
	if _, err := io.Copy(r, r.from); !errors.Is(err, os.ErrDeadlineExceeded) {
		return
	}
	_ = r.from.SetReadDeadline(time.Time{})
	_, _ = io.CopyN(r, r.from, pendingBytes(r.from))
	r.lines.endLine()
	close(r.flushed)
	_, _ = io.Copy(r, r.from)
}

// Write never fails, so a server in the background outlives the CLI's interest in its output.
func (r *relay) Write(output []byte) (int, error) {
	_, _ = r.to.Write(output)
	r.lines.add(output)
	return len(output), nil
}

func pendingBytes(pipe *os.File) int64 {
	var pending int
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { pending, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	}
	return int64(pending)
}

// lineWatcher splits output into lines, and passes on the start of each that mentions a failure.
type lineWatcher struct {
	onLine func(string)
	line   []byte
}

func (w *lineWatcher) add(output []byte) {
	for part := range bytes.Lines(output) {
		w.line = append(w.line, part[:min(len(part), maxLineBytes-len(w.line))]...)
		if part[len(part)-1] == '\n' {
			w.endLine()
		}
	}
}

func (w *lineWatcher) endLine() {
	if mentionsFailure(w.line) {
		w.onLine(string(w.line))
	}
	w.line = w.line[:0]
}

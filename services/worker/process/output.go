package process

import (
	"io"
	"log/slog"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/agentshim/agentshim/pkg/lines"
)

const (
	// queuedLines is how many lines may wait in each direction.
	queuedLines     = 16
	maxStderrLine   = 4096
	stderrTailBytes = 2000
)

// Line is one line of a CLI's output, without its line ending.
type Line struct {
	Data   []byte
	Stderr bool
	// Cut reports that the line was too long, and that the strings in it have been shortened.
	Cut bool
}

// output merges a CLI's stdout and stderr into one queue of lines.
type output struct {
	// lines is closed when both streams have ended.
	lines chan Line
	// abandon closes abandoned, which tells the readers that nobody waits for more lines.
	abandon   func()
	abandoned chan struct{}
	// tail is the end of stderr. It belongs to the reader of stderr until lines is closed.
	tail string
}

// readOutput reads both streams to their ends in the background, and closes them.
func readOutput(stdout, stderr io.ReadCloser, maxLine int) *output {
	abandoned := make(chan struct{})
	o := &output{
		lines:     make(chan Line, queuedLines),
		abandon:   sync.OnceFunc(func() { close(abandoned) }),
		abandoned: abandoned,
	}
	go func() {
		defer close(o.lines)
		var stderrReader sync.WaitGroup
		stderrReader.Go(func() { readLines(stderr, maxStderrLine, o.deliverStderr) })
		readLines(stdout, maxLine, o.deliver)
		stderrReader.Wait()
	}()
	return o
}

func (o *output) deliver(line Line) {
	select {
	case o.lines <- line:
	case <-o.abandoned:
	}
}

// deliverStderr drops the line if the queue is half full, so that a CLI is never held up by its own log.
func (o *output) deliverStderr(line Line) {
	o.tail += string(line.Data) + "\n"
	o.tail = o.tail[max(0, len(o.tail)-stderrTailBytes):]
	if len(o.lines) < queuedLines/2 {
		line.Stderr = true
		o.deliver(line)
	}
}

// stderrTail may be called once lines is closed.
func (o *output) stderrTail() string { return strings.TrimSpace(strings.ToValidUTF8(o.tail, "")) }

// readLines delivers each line until the input ends, and closes it. A panic ends only this stream,
// and so one CLI rather than the worker.
func readLines(input io.ReadCloser, limit int, deliver func(Line)) {
	defer input.Close()
	defer func() {
		if value := recover(); value != nil {
			slog.Error("reading a CLI's output panicked", "panic", value, "stack", string(debug.Stack()))
		}
	}()
	reader := lines.NewReader(input, limit)
	for {
		line, err := reader.Next()
		if err != nil {
			return
		}
		deliver(Line{Data: line.Data, Cut: line.Cut})
	}
}

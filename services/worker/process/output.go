package process

import (
	"io"
	"log/slog"
	"runtime/debug"

	"github.com/agentshim/agentshim/pkg/lines"
)

// Line is one line of a CLI's output, without its line ending.
type Line struct {
	Data   []byte
	Stderr bool
	// Cut reports that the line passed Spec.MaxLine, and that the strings in it have been shortened.
	Cut bool
}

// readLines delivers each line until the input ends. A panic ends only this output, and so one CLI rather than the worker.
func readLines(input io.Reader, limit int, deliver func(Line)) {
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

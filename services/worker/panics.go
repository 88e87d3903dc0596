package worker

import (
	"errors"
	"log/slog"
	"runtime/debug"
)

var errPanicked = errors.New("the worker hit a bug during this turn: see its log")

// recovered runs work, and turns a panic into errPanicked. Each goroutine of a turn needs it, or a
// bug in one turn would end all the others.
func recovered(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			slog.Error("a turn panicked", "panic", value, "stack", string(debug.Stack()))
			err = errPanicked
		}
	}()
	return work()
}

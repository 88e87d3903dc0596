// Package panics keeps a bug in one job from ending the worker, and with it all other jobs.
package panics

import (
	"errors"
	"log/slog"
	"runtime/debug"
)

// ErrPanicked is what Catch returns after a panic.
var ErrPanicked = errors.New("the worker hit a bug during this turn: see its log")

// Catch returns the error of work. If work panics, Catch logs the stack and returns ErrPanicked.
// A panic cannot be caught from another goroutine, so each goroutine that a job starts needs its own call.
func Catch(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			slog.Error("a turn panicked", "panic", value, "stack", string(debug.Stack()))
			err = ErrPanicked
		}
	}()
	return work()
}

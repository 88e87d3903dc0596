package rig

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/agentshim/agentshim/internal/testenv"
)

// Main runs a command's body as if it were a test. It runs the cleanups afterwards, also on Ctrl-C, and exits with 1 if the body
// failed or was interrupted.
func Main(body func(testenv.T)) {
	t := &commandT{}
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	wasInterrupted := false
	select {
	case <-runInGoroutine(func() { body(t) }):
	case <-interrupted.Done():
		wasInterrupted = true
	}
	for _, cleanup := range slices.Backward(t.takeCleanups()) {
		<-runInGoroutine(cleanup)
	}
	stop()
	if t.Failed() || wasInterrupted {
		os.Exit(1)
	}
}

// runInGoroutine returns a channel that is closed when f has returned or has called Fatalf, which ends its goroutine.
func runInGoroutine(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	return done
}

// commandT implements testenv.T outside a test.
type commandT struct {
	failed atomic.Bool

	mu       sync.Mutex
	cleanups []func()
}

func (*commandT) Helper()        {}
func (t *commandT) Failed() bool { return t.failed.Load() }

func (t *commandT) Cleanup(cleanup func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, cleanup)
}

func (t *commandT) takeCleanups() []func() {
	t.mu.Lock()
	defer t.mu.Unlock()
	cleanups := t.cleanups
	t.cleanups = nil
	return cleanups
}

func (*commandT) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (t *commandT) Fatalf(format string, args ...any) {
	t.Logf(format, args...)
	t.failed.Store(true)
	runtime.Goexit()
}

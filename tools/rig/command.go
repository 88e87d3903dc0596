package rig

import (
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

// Main runs a command's body as if it were a test: it cleans up after it, also on Ctrl-C, and
// exits with 1 if it failed.
func Main(body func(testenv.T)) {
	t := &command{}
	done := make(chan os.Signal, 1)
	signal.Notify(done, os.Interrupt, syscall.SIGTERM)
	go func() {
		defer func() { done <- nil }()
		body(t)
	}()
	interrupted := <-done != nil
	t.mu.Lock()
	cleanups := t.cleanups
	t.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		finished := make(chan struct{})
		go func() { // it may call Fatalf, which ends its goroutine
			defer close(finished)
			cleanup()
		}()
		<-finished
	}
	if t.Failed() || interrupted {
		os.Exit(1)
	}
}

type command struct {
	mu       sync.Mutex
	cleanups []func()
	failed   atomic.Bool
}

func (*command) Helper()        {}
func (c *command) Failed() bool { return c.failed.Load() }

func (c *command) Cleanup(cleanup func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cleanups = append(c.cleanups, cleanup)
}

func (*command) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (c *command) Fatalf(format string, args ...any) {
	c.Logf(format, args...)
	c.failed.Store(true)
	runtime.Goexit()
}

package engine

import (
	"context"
	"os"
	"sync"
	"time"

	"golang.org/x/mod/semver"
)

const maxIdleCheckInterval = 2 * time.Second

// lifetime decides when an engine that was started on demand stops: when it is asked to, when it has been idle for long enough,
// or as soon as it is idle after a newer binary has called. It is safe for concurrent use.
type lifetime struct {
	version string
	hasJobs func() bool
	// stopProcess is nil for `serve`, which never stops by itself.
	stopProcess func()

	mu       sync.Mutex
	calls    int
	lastUsed time.Time
	stopping bool
	// outdated is set once a newer binary has called.
	outdated bool
}

// beginCall reports whether the engine takes a call from a client of that version. If it does, endCall must follow.
func (l *lifetime) beginCall(clientVersion string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	isClientNewer := semver.IsValid(l.version) && semver.Compare(clientVersion, l.version) > 0
	if l.stopProcess != nil && isClientNewer {
		l.outdated = true
		if !l.isBusyLocked() {
			l.stopLocked()
		}
	}
	if l.stopping {
		return false
	}
	l.calls++
	return true
}

func (l *lifetime) endCall() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls--
	l.lastUsed = time.Now()
}

func (l *lifetime) status() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.statusLocked()
}

// requestStop stops the engine if the mode allows it, and returns its status from before that.
func (l *lifetime) requestStop(mode StopMode) Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	status := l.statusLocked()
	if status.OnDemand && (mode == EvenIfBusy || !status.Busy) {
		l.stopLocked()
	}
	return status
}

// stopWhenIdle stops the engine once it has had no call and no job for the limit. It returns when ctx ends.
func (l *lifetime) stopWhenIdle(ctx context.Context, limit time.Duration) {
	ticker := time.NewTicker(min(limit/4, maxIdleCheckInterval))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			l.checkIdle(limit)
		}
	}
}

func (l *lifetime) checkIdle(limit time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isBusyLocked() {
		l.lastUsed = time.Now()
	} else if l.outdated || time.Since(l.lastUsed) > limit {
		l.stopLocked()
	}
}

func (l *lifetime) statusLocked() Status {
	return Status{PID: os.Getpid(), Version: l.version, OnDemand: l.stopProcess != nil, Busy: l.isBusyLocked()}
}

func (l *lifetime) isBusyLocked() bool { return l.calls > 0 || l.hasJobs() }

func (l *lifetime) stopLocked() {
	if !l.stopping {
		l.stopping = true
		l.stopProcess()
	}
}

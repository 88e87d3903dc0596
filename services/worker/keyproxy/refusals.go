package keyproxy

import (
	"log/slog"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

const (
	refusalWindow = time.Hour
	maxRefusals   = 100
	maxCallBytes  = 200
)

// refusalLog logs refused calls, which is how an operator learns that a newer CLI needs another path.
// An agent can make such calls at will, so each is logged once in a window, and at most maxRefusals of them.
type refusalLog struct {
	mu     sync.Mutex
	since  time.Time
	logged map[string]bool
}

func (l *refusalLog) add(call string) {
	call = job.CutBytes(call, maxCallBytes)
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.since) > refusalWindow {
		l.since = time.Now()
		l.logged = map[string]bool{}
	}
	if !l.logged[call] && len(l.logged) < maxRefusals {
		l.logged[call] = true
		slog.Warn("the key proxy refused a call that is not for asking the model", "call", call)
	}
}

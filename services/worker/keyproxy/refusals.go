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

// refusalLog logs each refused call once in a window, and only so many, since an agent can make
// them at will. A newer CLI that needs another path shows here.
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

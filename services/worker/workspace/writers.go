package workspace

import (
	"sync"

	"github.com/agentshim/agentshim/pkg/config"
)

// Writers knows which of this process's turns may be writing in which of the user's folders.
// The zero value is ready.
type Writers struct {
	mu     sync.Mutex
	active map[*writer]bool
}

type writer struct {
	dir        string
	overlapped bool
}

// Enter notes a turn. Leave reports whether another could write in the same files meanwhile.
func (w *Writers) Enter(dir string) (leave func() (overlapped bool)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	own := &writer{dir: dir}
	for other := range w.active {
		if config.Contains(dir, other.dir) || config.Contains(other.dir, dir) {
			own.overlapped = true
			other.overlapped = true
		}
	}
	if w.active == nil {
		w.active = map[*writer]bool{}
	}
	w.active[own] = true
	return func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.active, own)
		return own.overlapped
	}
}

package workspace

import "sync"

// Writers knows which of this process's turns may be writing in which of the user's directories.
// The zero value is ready for use, and it is safe for concurrent use.
type Writers struct {
	mu     sync.Mutex
	active map[*writer]bool
}

type writer struct {
	dir        string
	overlapped bool
}

// enter registers a turn that may write in dir. Leave reports whether another turn could write to the same files in the
// meantime, and may be called again.
func (w *Writers) enter(dir string) (leave func() (overlapped bool)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	own := &writer{dir: dir}
	for other := range w.active {
		if overlap(dir, other.dir) {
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

package workertest

import (
	"context"
	"slices"
	"sync"

	"github.com/agentshim/agentshim/pkg/job"
)

// Registry is a bases.Registry in memory, which holds every base for ever. The zero value is ready for use.
type Registry struct {
	mu sync.Mutex
	// added has the newest base last.
	added []registered
}

type registered struct {
	base      job.Base
	lineage   string
	withdrawn bool
}

// Added returns how often AddBase was called.
func (r *Registry) Added() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.added)
}

func (r *Registry) newest(matches func(registered) bool) (job.Base, bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, entry := range slices.Backward(r.added) {
		if matches(entry) && !entry.withdrawn {
			return entry.base, true, nil
		}
	}
	return job.Base{}, false, nil
}

// HoldBase finds a base by its key.
func (r *Registry) HoldBase(_ context.Context, key string) (job.Base, bool, error) {
	return r.newest(func(entry registered) bool { return entry.base.Key == key })
}

// HoldLatestBase finds the newest base of a lineage.
func (r *Registry) HoldLatestBase(_ context.Context, lineage string) (job.Base, bool, error) {
	return r.newest(func(entry registered) bool { return entry.lineage == lineage })
}

// NewBaseOwner draws a name.
func (*Registry) NewBaseOwner(context.Context) (string, error) { return job.NewToken(), nil }

// AddBase publishes a base as it is.
func (r *Registry) AddBase(_ context.Context, base job.Base, lineage string) (job.Base, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.added = append(r.added, registered{base: base, lineage: lineage})
	return base, nil
}

// WithdrawBase keeps a base from being found again.
func (r *Registry) WithdrawBase(_ context.Context, base job.Base) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.added {
		if r.added[i].base.Key == base.Key {
			r.added[i].withdrawn = true
		}
	}
	return nil
}

package worker

import (
	"context"
	"log/slog"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/agentshim/agentshim/pkg/repo"
)

// maxAdvertisedRepos bounds the repositories for which a worker asks to get work first.
const maxAdvertisedRepos = 256

// affinity draws the jobs on a repository to the workers that have used it, and so have its mirror and its set-up's output.
type affinity struct {
	used chan string
}

func newAffinity() affinity { return affinity{used: make(chan string, maxAdvertisedRepos)} }

// noteUse never blocks. What it has to drop is noted again by the repository's next job.
func (a affinity) noteUse(address string) {
	select {
	case a.used <- repo.Canonical(address):
	default:
	}
}

// run subscribes to the offers for the repositories that were used last, until ctx ends.
func (a affinity) run(ctx context.Context, subscribe func(repository string) (stop func(), err error)) {
	subscribed, _ := simplelru.NewLRU(maxAdvertisedRepos, func(_ string, stop func()) { stop() }) // It fails only for a size of 0.
	defer subscribed.Purge()
	for {
		select {
		case <-ctx.Done():
			return
		case repository := <-a.used:
			if _, found := subscribed.Get(repository); found {
				continue
			}
			stop, err := subscribe(repository)
			if err != nil {
				slog.DebugContext(ctx, "cannot ask for a repository's jobs", "error", err)
				continue
			}
			subscribed.Add(repository, stop)
		}
	}
}

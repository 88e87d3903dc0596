package changes

import (
	"context"
	"slices"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
)

// maxPushesKept is two for each of 50 branches.
const maxPushesKept = 100

// PushLog implements git.PushLog in a context's memory.
type PushLog struct {
	Memory *job.Checkpoint
	Blobs  blob.Store
	// Owner owns the git packs.
	Owner string
}

// Earlier implements git.PushLog.
func (l PushLog) Earlier(branch string) (earlier []job.Pushed) {
	for _, pushed := range l.Memory.Pushes {
		if pushed.Branch == branch {
			earlier = append(earlier, pushed)
		}
	}
	for _, commit := range l.Memory.Pushed {
		earlier = append(earlier, job.Pushed{Commit: commit})
	}
	return earlier
}

// Objects implements git.PushLog.
func (l PushLog) Objects(ctx context.Context, pushed job.Pushed) ([]byte, error) {
	objects, err := blob.Read(ctx, l.Blobs, pushed.Objects)
	if err != nil {
		return nil, job.AsError(err, job.StoreError)
	}
	return objects, nil
}

// Add implements git.PushLog.
func (l PushLog) Add(ctx context.Context, next job.Pushed, objects []byte, buildsOn job.Pushed) error {
	if len(objects) > 0 {
		blob := l.Blobs.Create(ctx, l.Owner)
		_, err := blob.Write(objects)
		if err == nil {
			next.Objects, err = blob.Finish()
		}
		if err != nil {
			return job.AsError(err, job.StoreError)
		}
	}
	pushes := []job.Pushed{next}
	if buildsOn.Commit != "" {
		buildsOn.Branch = next.Branch
		pushes = append(pushes, buildsOn)
	}
	others := slices.DeleteFunc(slices.Clone(l.Memory.Pushes), func(pushed job.Pushed) bool { return pushed.Branch == next.Branch })
	pushes = append(pushes, others...)
	l.Memory.Pushes = pushes[:min(len(pushes), maxPushesKept)]
	return nil
}

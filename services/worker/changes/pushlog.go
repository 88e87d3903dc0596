package changes

import (
	"context"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
)

// maxPushesKept allows two pushes for each of 50 branches, in all repositories together.
const maxPushesKept = 100

// PushLog implements git.PushLog on a conversation's checkpoint, for one of its repositories.
type PushLog struct {
	// Checkpoint is updated by Add.
	Checkpoint *job.Checkpoint
	Blobs      blob.Store
	// Path is the repository's folder in the workspace.
	Path string
	// Owner owns the stored git packs.
	Owner string
}

// Earlier returns the pushes that may have gone to a branch, newest first.
func (l PushLog) Earlier(branch string) []job.PushRecord {
	var earlier []job.PushRecord
	for _, pushed := range l.Checkpoint.Pushes {
		if pushed.Path == l.Path && pushed.Branch == branch {
			earlier = append(earlier, pushed)
		}
	}
	// These were recorded without their branches, so they may have gone to any.
	for _, commit := range l.Checkpoint.PushedCommits {
		earlier = append(earlier, job.PushRecord{Commit: commit})
	}
	return earlier
}

// Objects returns the git pack that Add was given with a push.
func (l PushLog) Objects(ctx context.Context, pushed job.PushRecord) ([]byte, error) {
	objects, err := blob.Read(ctx, l.Blobs, pushed.Objects)
	if err != nil {
		return nil, job.AsError(err, job.StoreError)
	}
	return objects, nil
}

// Add records a push. Of the branch's earlier pushes, it keeps only the one that next builds on.
func (l PushLog) Add(ctx context.Context, next job.PushRecord, objects []byte, buildsOn job.PushRecord) error {
	if len(objects) > 0 {
		ref, err := blob.Write(ctx, l.Blobs, l.Owner, objects)
		if err != nil {
			return job.AsError(err, job.StoreError)
		}
		next.Objects = ref
	}
	next.Path = l.Path
	pushes := []job.PushRecord{next}
	if buildsOn.Commit != "" {
		buildsOn.Path = next.Path
		buildsOn.Branch = next.Branch
		pushes = append(pushes, buildsOn)
	}
	for _, pushed := range l.Checkpoint.Pushes {
		if pushed.Path != next.Path || pushed.Branch != next.Branch {
			pushes = append(pushes, pushed)
		}
	}
	l.Checkpoint.Pushes = pushes[:min(len(pushes), maxPushesKept)]
	return nil
}

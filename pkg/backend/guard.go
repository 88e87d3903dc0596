package backend

import (
	"context"
	"log/slog"

	"github.com/agentshim/agentshim/pkg/blob"
)

// guard implements chunk.Guard.
type guard struct{ buckets *buckets }

// AfterWrite registers the bucket again if a move has emptied it, which it does only if this process did not answer at the time.
func (g guard) AfterWrite(ctx context.Context) {
	if err := g.buckets.register(ctx, g.buckets.homeID); err != nil {
		slog.DebugContext(ctx, "cannot see whether the bucket is still registered", "error", err)
	}
}

// AfterMiss keeps a process from giving a conversation up for lost because it lacks a setting, or a volume.
func (g guard) AfterMiss(ctx context.Context) error { return g.buckets.check(ctx) }

// BeforeDelete also refuses a deletion that could not reach all of an owner's chunks, so that it is tried again.
//
// A deletion that has passed here may still be running when a backup begins. That does no harm, because the broker deletes
// only what the records have already ceased to name.
func (g guard) BeforeDelete(ctx context.Context) error {
	current, _, err := readLease(ctx, g.buckets.store)
	if err != nil {
		return err
	}
	if current.isHeld() {
		return blob.ErrDeletionPaused
	}
	return g.buckets.check(ctx)
}

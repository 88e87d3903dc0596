package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// replicaTime is how long a commit waits for all replicas. After that one is enough, since Sentinel promotes the one that has the most.
const replicaTime = time.Second

// commitReplicated is Commit that waits for the replicas, if there are any. While some are connected and none has the write,
// it fails with ErrUncertain: they may be electing a new primary. The caller then sends the Txn again.
func (r *Redis) commitReplicated(ctx context.Context, txn Txn) error {
	// WAIT is about the writes of its own connection. A Conn never moves to another, even after a failure.
	conn := r.client.Conn()
	defer conn.Close()
	replicas, err := r.apply(ctx, conn, txn)
	if err != nil || replicas == 0 {
		return err
	}
	reached, err := conn.Wait(ctx, replicas, replicaTime).Result()
	switch {
	case isWithheld(err):
		return nil // Check has warned of it
	case err != nil:
		return fmt.Errorf("%w to the replicas of Redis: %w", ErrUncertain, err)
	case reached == 0:
		r.lagWarning.Do(func() {
			slog.WarnContext(ctx, "no replica of Redis confirms a write, so turns wait until one does or Redis drops them")
		})
		return fmt.Errorf("%w to the replicas of Redis", ErrUncertain)
	}
	return nil
}

// isWithheld reports whether a command was refused by the ACL, or has been renamed away.
func isWithheld(err error) bool {
	reply, answered := errors.AsType[redis.Error](err)
	return answered && (strings.Contains(reply.Error(), "NOPERM") || strings.Contains(reply.Error(), "unknown command"))
}

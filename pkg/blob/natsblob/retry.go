package natsblob

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/agentshim/agentshim/pkg/blob"
)

const (
	// retryTimeout is long enough for a server to restart, or for a cluster to elect a leader.
	retryTimeout   = 8 * time.Second
	attemptTimeout = retryTimeout / 2
	retryInterval  = 200 * time.Millisecond

	// codeNoLeader is "JetStream system temporarily unavailable" in NATS's server/errors.json.
	codeNoLeader = 10008
)

// retry repeats a request while NATS cannot be reached, and then fails with blob.ErrNoAnswer.
// It gives up as soon as NATS refuses the request.
func retry[Reply any](ctx context.Context, request func(context.Context) (Reply, error)) (Reply, error) {
	attempt := func() (Reply, error) {
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		reply, err := request(ctx)
		if isRefusal(err) {
			return reply, backoff.Permanent(err)
		}
		return reply, err
	}
	reply, err := backoff.Retry(ctx, attempt,
		backoff.WithBackOff(backoff.NewConstantBackOff(retryInterval)),
		backoff.WithMaxElapsedTime(retryTimeout))
	if err != nil && !isRefusal(err) {
		err = fmt.Errorf("%w: %w", blob.ErrNoAnswer, err)
	}
	return reply, err
}

// isRefusal reports whether err is an answer from the server that another attempt would get too.
func isRefusal(err error) bool {
	failure, ok := errors.AsType[jetstream.JetStreamError](err)
	return ok && failure.APIError() != nil && failure.APIError().ErrorCode != codeNoLeader
}

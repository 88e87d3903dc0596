package natsblob

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/agentshim/agentshim/pkg/blob"
)

func TestARequestIsRepeatedUntilNATSAnswers(t *testing.T) {
	for name, c := range map[string]struct {
		firstErr error
		attempts int
	}{
		"no server":  {nats.ErrNoResponders, 2},
		"no leader":  {&jetstream.APIError{ErrorCode: codeNoLeader}, 2},
		"no answer":  {context.DeadlineExceeded, 2},
		"no message": {jetstream.ErrMsgNotFound, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				attempts := 0
				_, err := retry(t.Context(), func(context.Context) (struct{}, error) {
					attempts++
					if attempts == 1 {
						return struct{}{}, c.firstErr
					}
					return struct{}{}, nil
				})
				if attempts != c.attempts || errors.Is(err, c.firstErr) != (c.attempts == 1) {
					t.Errorf("got %v after %d attempts, want %d attempts", err, attempts, c.attempts)
				}
			})
		})
	}
}

func TestASilentServerGetsASecondAttemptAndIsThenGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		attempts := 0
		_, err := retry(t.Context(), func(ctx context.Context) (struct{}, error) {
			attempts++
			<-ctx.Done()
			return struct{}{}, ctx.Err()
		})
		if took := time.Since(start); !errors.Is(err, blob.ErrNoAnswer) || attempts != 2 || took > retryTimeout+time.Second {
			t.Errorf("got %v after %d attempts and %v", err, attempts, took)
		}
	})
}

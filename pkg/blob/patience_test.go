package blob_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentshim/agentshim/pkg/blob"
)

const patienceLimit = 10 * time.Minute

// wantWait makes a request during an outage of that length, and checks how long that takes and whether it fails.
func wantWait(ctx context.Context, t *testing.T, outage, wait time.Duration) {
	t.Helper()
	began := time.Now()
	err := blob.Patiently(ctx, func() error {
		if time.Since(began) < outage {
			return blob.ErrNoAnswer
		}
		return nil
	})
	if took := time.Since(began); took != wait || errors.Is(err, blob.ErrNoAnswer) != (wait < outage) {
		t.Errorf("in an outage of %v, got %v after %v, want a wait of %v", outage, err, took, wait)
	}
}

func TestOnlyAPatientRequestWaitsAndOnlyForAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wantWait(t.Context(), t, time.Minute, 0)

		ctx := blob.NewPatience(patienceLimit, nil).In(t.Context())
		time.AfterFunc(time.Second, func() {
			if !blob.IsWaiting(ctx) {
				t.Error("the wait does not show")
			}
		})
		wantWait(ctx, t, time.Minute, time.Minute)
		if blob.IsWaiting(ctx) {
			t.Error("the wait shows after its end")
		}

		requests := 0
		err := blob.Patiently(ctx, func() error {
			requests++
			return blob.ErrUnreachable
		})
		if requests != 1 || !errors.Is(err, blob.ErrUnreachable) {
			t.Errorf("a refusal gave %v after %d requests", err, requests)
		}
	})
}

func TestTheLimitOfPatienceHoldsForEachOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := blob.NewPatience(patienceLimit, nil).In(t.Context())
		wantWait(ctx, t, time.Hour, patienceLimit)
		wantWait(ctx, t, time.Hour, 0)
		wantWait(ctx, t, 0, 0)
		wantWait(ctx, t, time.Minute, time.Minute)
	})
}

func TestPatienceEndsWithItsJobOrItsContext(t *testing.T) {
	const soon = 1200 * time.Millisecond
	synctest.Test(t, func(t *testing.T) {
		ending, cancel := context.WithTimeout(t.Context(), soon)
		defer cancel()
		wantWait(blob.NewPatience(patienceLimit, ending.Done()).In(t.Context()), t, time.Hour, soon)

		ending, cancel = context.WithTimeout(t.Context(), soon)
		defer cancel()
		wantWait(blob.NewPatience(patienceLimit, nil).In(ending), t, time.Hour, soon)
	})
}

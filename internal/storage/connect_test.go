package storage

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/blob/bucket"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestWaitForOutlastsAnOutageButNotAMisconfiguration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upAt := time.Now().Add(20 * time.Minute)
		_, err := waitFor(t.Context(), waitForever, func() (int, error) {
			if time.Now().Before(upAt) {
				return 0, errors.New("connection refused")
			}
			return 1, nil
		})
		testenv.Must(t, err)

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		for _, permanent := range []error{
			store.ErrMisconfigured, bus.ErrMisconfigured, bucket.ErrMisconfigured,
			backend.ErrMismatch, backend.ErrWrongBucket, backend.ErrRestoring,
		} {
			if _, err := waitFor(ctx, waitForever, func() (int, error) { return 0, permanent }); !errors.Is(err, permanent) {
				t.Errorf("%v gave %v", permanent, err)
			}
		}
	})
}

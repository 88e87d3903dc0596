package run

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

func TestOnlyAKillOrAShutdownStopsASave(t *testing.T) {
	for _, test := range []struct {
		stop, want error
		after      time.Duration
	}{
		{stop: job.Errorf(job.Killed, "by the user"), want: errSaveKilled, after: killGrace},
		{stop: job.Errorf(job.WorkerLost, "drained"), want: errSaveShutDown, after: time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			jobCtx, stop := context.WithCancelCause(t.Context())
			stop(test.stop)
			time.Sleep(time.Hour) // The time before the save does not count.
			closing, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			start := time.Now()
			saving, end := savingContext(jobCtx, closing)
			defer end()
			<-saving.Done()
			if got := context.Cause(saving); !errors.Is(got, test.want) || time.Since(start) != test.after {
				t.Errorf("after %q, the save ended in %v with %q", test.stop, time.Since(start), got)
			}
		})
	}
}

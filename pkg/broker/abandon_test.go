package broker_test

import (
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestAfterARestoreNoUnfinishedJobCanRunAndEverySlotIsFree(t *testing.T) {
	f := setUp(t)
	done := f.submit("done", "done")
	f.complete(done, job.Usage{})
	unfinished := map[job.State]*job.Job{
		job.Running:    f.submit("a", "running"),
		job.Queued:     f.submit("a", "queued"),
		job.Claimed:    f.submit("b", "claimed"),
		job.Dispatched: f.submit("c", "dispatched"),
		job.Parked:     f.submit("d", "parked"),
	}
	f.mustClaim(unfinished[job.Running], warm)
	f.mustClaim(unfinished[job.Claimed], cold)
	for state, j := range unfinished {
		f.wantState(j, state)
	}

	count, err := f.FailUnfinished(t.Context(), job.Errorf(job.WorkerLost, "restored"))
	testenv.Must(t, err)
	if count != len(unfinished) {
		t.Errorf("%d jobs were failed, want %d", count, len(unfinished))
	}
	for state, j := range unfinished {
		if cause := f.wantState(j, job.Failed).Result.Error; cause.Detail != "restored" {
			t.Errorf("the job that was %s ended with %v", state, cause)
		}
	}
	f.wantState(done, job.Completed)
	for _, conversation := range []string{"a", "b", "c"} {
		f.wantState(f.submit(conversation, "next"), job.Dispatched)
	}
}

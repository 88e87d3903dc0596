package broker_test

import (
	"errors"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestAWarmClaimBeginsTheTurnInOneCommit(t *testing.T) {
	f := setUp(t)
	j := f.submit("c", "")
	counted := &countingStore{Store: f.store}
	f.Broker = f.brokerOn(counted)

	claim := f.mustClaim(j, warm)
	if claim.Job.State != job.Running || claim.Job.Turn != 1 {
		t.Errorf("the job is %s in turn %d, want running in turn 1", claim.Job.State, claim.Job.Turn)
	}
	if counted.gets.Load() != 1 || counted.commits.Load() != 1 {
		t.Errorf("the claim took %d reads and %d commits, want one of each", counted.gets.Load(), counted.commits.Load())
	}
}

func TestAWarmClaimDoesNotBeginIfTheConversationHasMovedOn(t *testing.T) {
	f := setUp(t)
	first := f.submit("c", "")
	second := f.submit("c", "")
	running := f.mustClaim(first, warm)
	stale, err := f.Inspect(t.Context(), workFor(second))
	testenv.Must(t, err)
	testenv.Must(t, running.Finish(t.Context(), broker.Outcome{State: job.Completed, Checkpoint: &job.Checkpoint{Revision: "newer"}}))

	claim, err := stale.Claim(t.Context(), "worker", warm)
	testenv.Must(t, err)
	if claim.Job.State != job.Claimed || claim.Conversation.Checkpoint.Revision != "newer" {
		t.Errorf("the job is %s at revision %q, want claimed at \"newer\"", claim.Job.State, claim.Conversation.Checkpoint.Revision)
	}
}

func TestOnlyOneOfTwoWorkersClaimsAJob(t *testing.T) {
	f := setUp(t)
	j := f.submit("c", "")
	slower, err := f.Inspect(t.Context(), workFor(j))
	testenv.Must(t, err)
	f.mustClaim(j, cold)
	if _, err := slower.Claim(t.Context(), "another", cold); !errors.Is(err, broker.ErrFenced) {
		t.Errorf("the second claim gave %v, want %v", err, broker.ErrFenced)
	}
}

func TestAKilledJobStaysWithItsWorkerUntilThatEndsIt(t *testing.T) {
	f := setUp(t)
	j := f.submit("c", "")
	claim := f.mustClaim(j, cold)
	killed, err := f.Kill(t.Context(), j.ID, job.Errorf(job.Killed, "enough"))
	testenv.Must(t, err)
	if killed.State != job.Claimed {
		t.Errorf("the job is %s, want claimed", killed.State)
	}
	if renewal, err := claim.Renew(t.Context()); err != nil || renewal.Stop == nil || renewal.Stop.Code != job.Killed {
		t.Errorf("Renew gave %v, %v; want the cause of the kill", renewal, err)
	}
	wantCode(t, claim.Begin(t.Context(), job.Workspace{}), job.Killed)
}

func TestAwaitFindsAJobThatEndedBeforeItSubscribed(t *testing.T) {
	f := setUp(t)
	j := f.submit("c", "")
	f.complete(j, job.Usage{})
	if ended, err := f.Await(t.Context(), j.ID); err != nil || ended.State != job.Completed {
		t.Errorf("Await gave %v, %v; want the completed job", ended, err)
	}
}

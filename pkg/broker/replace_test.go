package broker_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

// conversation drives one context through the steps of its callers and workers, in any order.
type conversation struct {
	*fixture
	address job.Address
	jobs    []*job.Job
	claims  []*broker.Claim
	// anew holds the jobs that asked for a new conversation.
	anew map[string]bool
}

func (c *conversation) send(t *rapid.T) {
	createNew := rapid.Bool().Draw(t, "create_new")
	call := submission(c.address.ID, "hi")
	call.Conversation = c.address
	call.CreateNew = createNew
	j, _, err := c.Submit(c.t.Context(), call)
	if err != nil {
		t.Fatal(err)
	}
	c.jobs = append(c.jobs, j)
	c.anew[j.ID] = createNew
}

func (c *conversation) claimNext(t *rapid.T) {
	for _, j := range c.jobs {
		claim, err := c.claim(j, cold)
		if err == nil {
			c.claims = append(c.claims, claim)
		} else if !errors.Is(err, broker.ErrFenced) {
			t.Fatal(err)
		}
	}
}

// work takes one step of a worker. Its claim may be one that is long gone.
func (c *conversation) work(t *rapid.T) {
	if len(c.claims) == 0 {
		return
	}
	ctx := c.t.Context()
	claim := rapid.SampledFrom(c.claims[max(len(c.claims)-2, 0):]).Draw(t, "claim")
	var err error
	switch rapid.SampledFrom([]string{"begin", "finish", "vanish"}).Draw(t, "step") {
	case "begin":
		err = claim.Begin(ctx, job.Workspace{Private: true})
	case "finish":
		err = claim.Finish(ctx, broker.Outcome{State: job.Failed, Result: job.Result{Error: job.Errorf(job.WorkspaceError, "failed")}})
	case "vanish":
		err = claim.Release(ctx)
	}
	if _, stopped := errors.AsType[*job.Error](err); err != nil && !stopped && !errors.Is(err, broker.ErrFenced) {
		t.Fatal(err)
	}
}

func (c *conversation) kill(t *rapid.T) {
	if len(c.jobs) == 0 {
		return
	}
	_, err := c.Kill(c.t.Context(), rapid.SampledFrom(c.jobs).Draw(t, "job").ID, job.Errorf(job.Killed, "killed"))
	if err != nil && !errors.Is(err, broker.ErrNotFound) {
		t.Fatal(err)
	}
}

// reset gives up on a job that a worker holds, as a client that goes away does.
func (c *conversation) reset(*rapid.T) {
	ctx, cancel := context.WithTimeout(c.t.Context(), 10*time.Millisecond)
	defer cancel()
	_, _ = c.Reset(ctx, c.address)
}

// check holds after every step.
func (c *conversation) check(t *rapid.T) {
	stored, err := c.Conversation(c.t.Context(), c.address)
	if err != nil {
		stored = &job.Conversation{}
	}
	var unfinished []string
	for _, sent := range c.jobs {
		j, err := c.Job(c.t.Context(), sent.ID)
		if err != nil {
			continue
		}
		if c.anew[j.ID] && j.Turn > 1 {
			t.Fatalf("job %s was to begin anew, and ran as turn %d", j.ID, j.Turn)
		}
		if j.State.Final() {
			continue
		}
		if j.ConversationUID != stored.UID || (j.State == job.Queued) != (len(unfinished) > 0) {
			t.Fatalf("job %s is %s behind %v, in context %s of %s", j.ID, j.State, unfinished, j.ConversationUID, stored.UID)
		}
		unfinished = append(unfinished, j.ID)
	}
	if !slices.Equal(unfinished, stored.Jobs) {
		t.Fatalf("the context lists %v, and %v are unfinished", stored.Jobs, unfinished)
	}
}

func TestCreateNewAmongResetsKillsAndLostWorkersStrandsNoJobAndLeaksNoQuota(t *testing.T) {
	testenv.SeedRapid(t)
	f := setUp(t)
	runs := 0
	rapid.Check(t, func(t *rapid.T) {
		runs++
		caller := fmt.Sprint("caller-", runs)
		c := &conversation{fixture: f, address: job.Address{Caller: caller, Agent: "agent", ID: "c"}, anew: map[string]bool{}}
		t.Repeat(map[string]func(*rapid.T){
			"send": c.send, "claim": c.claimNext, "work": c.work, "work on": c.work, "kill": c.kill, "reset": c.reset, "": c.check,
		})

		ctx := f.t.Context()
		for _, claim := range c.claims {
			_ = claim.Release(ctx) // all but the last are fenced
		}
		if _, err := f.Reset(ctx, c.address); err != nil {
			t.Fatal(err)
		}
		counts, err := f.store.Counts(ctx, "running/"+caller, "unfinished/"+caller, "contexts/"+caller)
		if err != nil || !slices.Equal(counts, []int64{0, 0, 0}) {
			t.Fatalf("the counts of running jobs, unfinished jobs and contexts are %v (%v)", counts, err)
		}
	})
}

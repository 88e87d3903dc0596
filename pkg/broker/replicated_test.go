package broker_test

import (
	"context"
	"slices"
	"testing"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/store"
)

// replicatedStore notes whether each commit that succeeds has asked for the replicas.
type replicatedStore struct {
	store.Store
	asked []bool
	// meanwhile, if set, runs after the next commit, which is then reported as unconfirmed.
	meanwhile func()
}

func (s *replicatedStore) Commit(ctx context.Context, txn store.Txn) error {
	if err := s.Store.Commit(ctx, txn); err != nil {
		return err
	}
	if meanwhile := s.meanwhile; meanwhile != nil {
		s.meanwhile = nil
		meanwhile()
		return store.ErrUncertain
	}
	s.asked = append(s.asked, txn.Replicated)
	return nil
}

func (s *replicatedStore) want(t *testing.T, what string, asked ...bool) {
	t.Helper()
	if !slices.Equal(s.asked, asked) {
		t.Errorf("%s: its commits asked for the replicas: %v, want %v", what, s.asked, asked)
	}
	s.asked = nil
}

func TestOnlyTheCommitsThatLetSomethingHappenWaitForReplicas(t *testing.T) {
	w := setUpWorld(t)
	s := &replicatedStore{Store: w.store}
	w.UseStore(s)
	running := w.start(message("c"))
	s.want(t, "a submission, a claim and a beginning", false, false, true)

	_, err := running.SaveStep(w.ctx, job.Step{Calls: []job.Call{{Tool: "Bash"}}}, nil)
	w.must(err)
	s.want(t, "a tool call", true)
	_, err = running.SaveStep(w.ctx, job.Step{Calls: []job.Call{{Tool: "Bash", Finished: true}}}, nil)
	w.must(err)
	s.want(t, "a call's end", false)
	running.finish()
	s.want(t, "the end", false)
}

func TestABeginningThatARenewalHasOverwrittenStillWaitsForReplicas(t *testing.T) {
	f := setUp(t)
	claim := f.mustClaim(f.submit("c", ""), cold)
	s := &replicatedStore{Store: f.store}
	f.UseStore(s)
	s.meanwhile = func() {
		// Another turn of the conversation and a renewal leave no key with the first commit's version.
		f.submit("c", "")
		if _, err := claim.Renew(t.Context()); err != nil {
			t.Error(err)
		}
		s.asked = nil
	}
	if err := claim.Begin(t.Context(), job.Workspace{}); err != nil {
		t.Fatal(err)
	}
	s.want(t, "the beginning", true)
}

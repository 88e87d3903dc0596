package changes

import (
	"slices"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestAPushLogKeepsABranchsLastPushAndWhatThatBuiltOn(t *testing.T) {
	log := PushLog{Checkpoint: &job.Checkpoint{PushedCommits: []string{"unnamed"}}, Blobs: blobtest.NewMemory(), Owner: "owner"}
	testenv.Must(t, log.Add(t.Context(), job.PushRecord{Branch: "other", Commit: "elsewhere"}, nil, job.PushRecord{}))
	testenv.Must(t, log.Add(t.Context(), job.PushRecord{Branch: "fix", Commit: "1"}, nil, job.PushRecord{}))
	testenv.Must(t, log.Add(t.Context(), job.PushRecord{Branch: "fix", Commit: "2"}, nil, job.PushRecord{Commit: "1"}))
	testenv.Must(t, log.Add(t.Context(), job.PushRecord{Branch: "fix", Commit: "3"}, []byte("pack"), job.PushRecord{Commit: "2"}))
	for branch, want := range map[string][]string{"fix": {"3", "2", "unnamed"}, "other": {"elsewhere", "unnamed"}} {
		var got []string
		for _, pushed := range log.Earlier(branch) {
			got = append(got, pushed.Commit)
		}
		if !slices.Equal(got, want) {
			t.Errorf("the pushes to %s are %q, want %q", branch, got, want)
		}
	}
	if objects, err := log.Objects(t.Context(), log.Earlier("fix")[0]); string(objects) != "pack" {
		t.Errorf("the objects are %q, with the error %v", objects, err)
	}
}

func TestEachRepositoryHasItsOwnPushesToABranch(t *testing.T) {
	checkpoint := &job.Checkpoint{}
	for _, path := range []string{"app", "lib"} {
		log := PushLog{Checkpoint: checkpoint, Path: path}
		testenv.Must(t, log.Add(t.Context(), job.PushRecord{Branch: "fix", Commit: path}, nil, job.PushRecord{}))
	}
	for _, path := range []string{"app", "lib"} {
		if earlier := (PushLog{Checkpoint: checkpoint, Path: path}).Earlier("fix"); len(earlier) != 1 || earlier[0].Commit != path {
			t.Errorf("the pushes of %s are %+v", path, earlier)
		}
	}
}

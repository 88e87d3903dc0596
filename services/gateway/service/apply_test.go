package service

import (
	"testing"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestOnlyAJobWithChangesForAFolderIsApplied(t *testing.T) {
	f := newFixture(t)
	for want, spoil := range map[string]func(*job.Job){
		"another caller's":   func(j *job.Job) { j.Conversation.Caller = f.bob.Caller.ID },
		"ran no agent":       func(j *job.Job) { j.Request.Kind = job.KindApply },
		"has not ended":      func(j *job.Job) { j.State = job.Running },
		"has no diff":        func(j *job.Job) { j.Result.Changes = nil },
		"no folder of yours": func(j *job.Job) { j.Result.Origin = "" },
		"changed no file":    func(j *job.Job) { j.Result.Changes.Head = nil },
		"an earlier turn":    func(j *job.Job) { j.Result.Changes.Partial = true },
		"reset or replaced":  func(*job.Job) {},
	} {
		source := &job.Job{
			Conversation: job.Address{Caller: f.admin.Caller.ID, Agent: "claude", ID: "gone"},
			Request:      job.Request{Kind: job.KindTurn},
			State:        job.Completed,
			Result:       job.Result{Origin: "/app", Changes: &job.Changes{Head: &blob.Ref{}}},
		}
		spoil(source)
		_, err := f.Turns.Apply(t.Context(), f.admin, source, false)
		wantError(t, err, want)
	}
}

func TestIsolateEditsLeavesAloneWhatNeedsNoCopy(t *testing.T) {
	f := newFixture(t)
	for name, test := range map[string]struct {
		options api.TurnOptions
		want    bool
	}{
		"edit":    {api.TurnOptions{IsolateEdits: true}, true},
		"read":    {api.TurnOptions{IsolateEdits: true, Permission: job.Read}, false},
		"asked":   {api.TurnOptions{Isolate: true, Permission: job.Read}, true},
		"a clone": {api.TurnOptions{Isolate: true, RunOptions: api.RunOptions{Repo: "https://example.com/a.git"}}, false},
	} {
		args := message(name, "go")
		args.TurnOptions = test.options
		wantEqual(t, name, f.start(f.ann, args).Request.Isolate, test.want)
	}
}

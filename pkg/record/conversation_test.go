package record_test

import (
	"bytes"
	"encoding/json"
	"regexp"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

// isPinnedForTheFirstRelease reports whether its workers would leave a stored conversation to its last worker.
func isPinnedForTheFirstRelease(t *testing.T, data []byte) bool {
	var old struct{ Place struct{ Pinned bool } }
	testenv.Must(t, json.Unmarshal(data, &old))
	return old.Place.Pinned
}

// dropChainFormats does to a record's chains what a rewrite by the first release does.
func dropChainFormats(data []byte) []byte {
	return regexp.MustCompile(`,"format":\d+`).ReplaceAll(data, nil)
}

func TestNewerPacksKeepTheFirstReleasesWorkersAway(t *testing.T) {
	workspaces := map[string]job.Workspace{
		"private":       {Folder: "f"},
		"fork":          {Private: true},
		"shared folder": {Folder: "f", Directory: "/shared"},
	}
	chains := map[string]func(*job.Checkpoint) *job.Chain{
		"transcript": func(c *job.Checkpoint) *job.Chain { return &c.Transcript },
		"files":      func(c *job.Checkpoint) *job.Chain { return &c.Files },
		"changes":    func(c *job.Checkpoint) *job.Chain { return &c.Changes },
	}
	for workspaceName, workspace := range workspaces {
		for chainName, chainOf := range chains {
			t.Run(workspaceName+"/"+chainName, func(t *testing.T) {
				c := decode[job.Conversation](t, released(t, "conversation-project"))
				c.Workspace = workspace
				wantEqual(t, isPinnedForTheFirstRelease(t, encode(t, c)), false)

				chainOf(&c.Checkpoint).Format = 2
				stored := encode(t, c)
				wantEqual(t, bytes.HasPrefix(stored, []byte(`{"format":1,`)), true)
				wantEqual(t, isPinnedForTheFirstRelease(t, stored), true)
				wantEqual(t, decode[job.Conversation](t, stored), c)

				rewritten := decode[job.Conversation](t, dropChainFormats(stored))
				wantEqual(t, rewritten.Workspace, workspace)
				wantEqual(t, isPinnedForTheFirstRelease(t, encode(t, rewritten)), true)
			})
		}
	}
}

func TestATruePinStays(t *testing.T) {
	c := decode[job.Conversation](t, released(t, "conversation-notes"))
	c.Workspace = job.Workspace{Folder: "f", Directory: "/home/user/project", Pinned: true}
	c.Checkpoint.Transcript.Format = 2
	wantEqual(t, decode[job.Conversation](t, encode(t, c)), c)
}

func TestPlainPushesSurviveARewriteByTheFirstRelease(t *testing.T) {
	c := &job.Conversation{Checkpoint: job.Checkpoint{
		Pushes: []job.PushRecord{
			{Branch: "plain", Commit: "second"},
			{Branch: "plain", Commit: "first"},
			{Branch: "shared", Commit: "merged", Own: "own"},
			{Branch: "shared", Commit: "before-the-merge"},
		},
		PushedCommits: []string{"released"},
	}}
	stored := encode(t, c)
	wantEqual(t, decode[job.Conversation](t, stored), c)

	withoutPushes := regexp.MustCompile(`"pushes":\[.*?\],`).ReplaceAll(stored, nil)
	want := job.Checkpoint{PushedCommits: []string{"second", "first", "released"}}
	wantEqual(t, decode[job.Conversation](t, withoutPushes).Checkpoint, want)
}

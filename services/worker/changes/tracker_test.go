package changes

import (
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/services/worker/git/shadow"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/workertest"
)

func TestTheTotalInAUsersDirectoryOutlastsTheShadowAndLacksTheUsersEdits(t *testing.T) {
	dir := testenv.Dir(t)
	testenv.Commit(t, dir, map[string]string{"agents": "committed\n", "users": "committed\n"})
	settings := workertest.Settings(t, nil)
	blobs := blobtest.NewMemory()
	var chain job.Chain
	// Each turn has a new shadow, as it would on another worker.
	turn := func(content string) *diff.Set {
		view, err := shadow.New(settings, shadow.Location{Dir: dir, State: testenv.Dir(t) + "/shadow"})
		testenv.Must(t, err)
		tracker := &Tracker{Shadow: view, Blobs: blobs, Owner: "owner", Chain: chain}
		before, err := view.Scan().Tree(t.Context())
		testenv.Must(t, err)
		tracker.BeginAt(before)
		testenv.Write(t, dir+"/agents", content)
		set, err := tracker.Record(t.Context(), Options{MaxBytes: 1 << 20}, view.Scan())
		testenv.Must(t, err)
		chain = tracker.Chain
		return set
	}

	testenv.Write(t, dir+"/agents", "never committed\n")
	turn("the first turn\n")
	testenv.Write(t, dir+"/users", "edited between the turns\n")
	set := turn("second\n")
	if paths := diff.Paths(set.Total); !slices.Equal(paths, []string{"agents"}) {
		t.Fatalf("the total has %q", paths)
	}
	stored, err := diff.Load(t.Context(), blobs, chain.Head)
	testenv.Must(t, err)
	patch, err := stored.NewReader(t.Context(), blobs).Read(stored.Total[0].Patch)
	if !strings.HasSuffix(string(patch), "-never committed\n+second\n") {
		t.Errorf("the total's patch is %q, with the error %v", patch, err)
	}
}

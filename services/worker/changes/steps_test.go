package changes

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/git/shadow"
	"github.com/agentshim/agentshim/services/worker/workertest"
)

// files has each file's one line, or "" if it is missing.
type files map[string]string

func TestATurnsDiffIsTheSameWhereverItsStepsRun(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			playSteps(t, rand.New(rand.NewPCG(seed, 0)), seed%2 == 0)
		})
	}
}

// playSteps changes three files among a few versions, so that many changes are undone again.
func playSteps(t *testing.T, random *rand.Rand, isPrivate bool) {
	dir := testenv.Dir(t)
	now := files{"a": "base\n", "b": "base\n"}
	base := maps.Clone(now)
	location := shadow.Location{Dir: dir, Private: isPrivate}
	if commit := testenv.Commit(t, dir, now); isPrivate {
		location.Mounts = []job.Mount{{Base: job.Base{Commit: commit}}}
	}
	settings := workertest.Settings(t, nil)
	blobs := blobtest.NewMemory()
	onNewWorker := func(chain job.Chain) *Tracker {
		location.State = testenv.Dir(t) + "/shadow"
		view, err := shadow.New(settings, location)
		testenv.Must(t, err)
		return &Tracker{Shadow: view, Blobs: blobs, Owner: "owner", Private: isPrivate, Chain: chain}
	}

	tracker := onNewWorker(job.Chain{})
	tree, err := tracker.Shadow.Scan().Tree(t.Context())
	testenv.Must(t, err)
	tracker.BeginAt(tree)
	for range 3 {
		atTurn := maps.Clone(now)
		for stepsLeft := 3; stepsLeft >= 0; stepsLeft-- {
			name := string("abc"[random.IntN(3)])
			now[name] = []string{"", "base\n", "other\n", "a third\n"}[random.IntN(4)]
			testenv.Must(t, os.RemoveAll(filepath.Join(dir, name)))
			if now[name] != "" {
				testenv.Write(t, filepath.Join(dir, name), now[name])
			}
			options := Options{MaxBytes: 1 << 20, IsStep: stepsLeft > 0}
			set, err := tracker.Record(t.Context(), options, tracker.Shadow.Scan())
			testenv.Must(t, err)

			stored, err := diff.Load(t.Context(), blobs, tracker.Chain.Head)
			testenv.Must(t, err)
			reader := stored.NewReader(t.Context(), blobs)
			if len(set.Turn) == 0 {
				stored.Turn = nil // The head may be an earlier turn's.
			}
			wantPatches(t, reader, stored.Turn, atTurn, now)
			wantPatches(t, reader, stored.Total, base, now)

			if options.IsStep && random.IntN(2) == 0 {
				start := tracker.TurnStart()
				tracker = onNewWorker(tracker.Chain)
				testenv.Must(t, tracker.Resume(t.Context(), options, start, len(set.Turn) > 0))
			}
		}
	}
}

func wantPatches(t *testing.T, reader *diff.Reader, got []diff.File, before, after files) {
	t.Helper()
	changed := slices.DeleteFunc([]string{"a", "b", "c"}, func(name string) bool { return before[name] == after[name] })
	if !slices.Equal(diff.Paths(got), changed) {
		t.Fatalf("from %q to %q, the set has %q", before, after, diff.Paths(got))
	}
	for _, file := range got {
		patch, err := reader.Read(file.Patch)
		testenv.Must(t, err)
		want := ""
		if line := before[file.Path]; line != "" {
			want += "-" + line
		}
		if line := after[file.Path]; line != "" {
			want += "+" + line
		}
		if !strings.HasSuffix(string(patch), "@@\n"+want) {
			t.Fatalf("the patch is %q, want %q", patch, want)
		}
	}
}

package snapshot

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/golden"
)

const goldenLayers = "testdata/format3-layers"

func goldenLayersOf(base, own job.Chain) Layers {
	return Layers{Bases: []job.Mount{{Path: "repos/app", Base: job.Base{Files: base}}}, Chain: own}
}

// writeGoldenLayers stores a base of two commits, and a conversation with all that format 3 has added.
func writeGoldenLayers(t *testing.T, blobs blob.Store) []job.Chain {
	workspace := newTree(t, blobs, golden.Owner)
	app := &Tree{Blobs: blobs, Owner: golden.Owner, Anchor: workspace.Anchor + "/repos/app", Dir: "."}
	testenv.Must(t, os.MkdirAll(app.Anchor, 0o755))
	git(t, app, "init", "-q", "--template=")
	for i := range maxInlineEntries {
		applyEdits(t, app, edit{fmt.Sprintf("src/%d", i), 0o644, fmt.Sprint(i)})
	}
	var base job.Chain
	for _, commit := range []edit{{"large", 0o644, string(make([]byte, minSearchBytes))}, {"later", 0o644, "later"}} {
		applyEdits(t, app, commit)
		git(t, app, "add", "-A")
		saved, err := app.SaveBase(t.Context(), base)
		testenv.Must(t, err)
		base = saved.Chain
	}
	workspace.Skip = func(path string, _ bool) bool { return !belongsInBase(path) }
	testenv.Must(t, workspace.MarkPristine(t.Context()))

	layers := goldenLayersOf(base, job.Chain{})
	git(t, app, "mv", "large", "moved")
	applyEdits(t, app, edit{"src/1", 0, ""}, edit{"own", 0o644, "own"}, edit{"sparse", 0o644, "start"})
	testenv.Must(t, os.Truncate(app.Anchor+"/sparse", 1<<20))
	saveOn(t, workspace, &layers)
	testenv.Must(t, errors.Join(os.Link(app.Anchor+"/own", workspace.Anchor+"/link"), os.Chmod(app.Anchor+"/later", 0o755)))
	saveOn(t, workspace, &layers)

	want, err := json.MarshalIndent(describeStored(t, blobs, layers), "", "\t")
	testenv.Must(t, err)
	testenv.Write(t, goldenLayers+"/files.json", string(want)+"\n")
	return []job.Chain{base, layers.Chain}
}

func TestGoldenLayers(t *testing.T) {
	if *golden.Update {
		golden.Record(t, goldenLayers, func(blobs blob.Store) []job.Chain { return writeGoldenLayers(t, blobs) })
	}
	blobs, chains := golden.Load(t, goldenLayers)
	layers := goldenLayersOf(chains[0], chains[1])
	encoded, err := os.ReadFile(goldenLayers + "/files.json")
	testenv.Must(t, err)
	var want map[string]string
	testenv.Must(t, json.Unmarshal(encoded, &want))
	if differs := cmp.Diff(want, describeStored(t, blobs, layers)); differs != "" {
		t.Errorf("the stored files differ (-want +got):\n%s", differs)
	}

	const index = "repos/app/.git/index"
	got := describe(restoredFrom(t, blobs, layers).Anchor)
	got[index] = want[index] // It has this disk's stat data.
	if differs := cmp.Diff(want, got); differs != "" {
		t.Errorf("the restored files differ (-want +got):\n%s", differs)
	}
	file, err := Find(t.Context(), blobs, layers, index)
	if err != nil || len(file.content.extents) != 1+maxPatches {
		t.Errorf("git's index is %+v, %v; want a patch on a patch", file, err)
	}
}

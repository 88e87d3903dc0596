package diff

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/envelope"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/frame"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/golden"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func wantPatch(t *testing.T, blobs blob.Store, chain job.Chain, scope Scope, want string) {
	t.Helper()
	got, err := readAll(t, blobs, changesAt(chain), scope)
	testenv.Must(t, err)
	if differs := cmp.Diff(want, got); differs != "" {
		t.Errorf("the patch of scope %d differs (-want +got):\n%s", scope, differs)
	}
}

// goldenPatch returns a patch that the first release made of its golden sets.
func goldenPatch(t *testing.T, name string) string {
	patch, err := os.ReadFile(filepath.Join("testdata", "format1", name+".patch"))
	testenv.Must(t, err)
	return string(patch)
}

// wantReleasedTotal checks a set that should be the sum of the first release's golden sets.
func wantReleasedTotal(t *testing.T, blobs blob.Store, chain job.Chain) {
	t.Helper()
	wantPatch(t, blobs, chain, SinceStart, goldenPatch(t, "total2"))
	set, err := Load(t.Context(), blobs, chain.Head)
	testenv.Must(t, err)

	file := func(content string) *Content { return &Content{Mode: 0o100644, Content: []byte(content)} }
	want := map[string]*Content{
		"added":         nil,
		"binary":        file("\x00old"),
		"deleted":       file("gone\n"),
		"edited":        file("1\nsame\n"),
		"emptied":       file("text\n"),
		"empty":         nil,
		"file-to-link":  file("file\n"),
		"link":          {Mode: Symlink, Content: []byte("script")},
		"not-utf8-\xff": nil,
		"script":        file("#!/bin/sh\n"),
	}
	originals, err := set.OriginalContents(t.Context(), blobs)
	testenv.Must(t, err)
	if differs := cmp.Diff(want, originals); differs != "" {
		t.Errorf("the originals differ (-want +got):\n%s", differs)
	}
	changed, err := set.ChangedPaths(t.Context(), blobs)
	testenv.Must(t, err)
	wantChanged := append(slices.Sorted(maps.Keys(want)), "too large")
	if differs := cmp.Diff(wantChanged, slices.Sorted(maps.Keys(changed))); differs != "" {
		t.Errorf("the changed paths differ (-want +got):\n%s", differs)
	}
}

func TestGoldenSetsOfFormat1(t *testing.T) {
	blobs, chains := golden.Load(t, "testdata/format1")
	wantPatch(t, blobs, chains[0], Turn, goldenPatch(t, "turn1"))
	wantPatch(t, blobs, chains[0], SinceStart, goldenPatch(t, "total1"))
	wantPatch(t, blobs, chains[1], Turn, goldenPatch(t, "turn2"))
	wantReleasedTotal(t, blobs, chains[1])

	const offset = 200 // Some of the characters before it are longer than a byte.
	got, err := readPage(t, blobs, changesAt(chains[1]), offset, 50)
	rest := string([]rune(goldenPatch(t, "total2"))[offset:])
	if err != nil || len(got) <= 50 || !strings.HasPrefix(rest, got) {
		t.Errorf("from character %d on, got %q, %v", offset, got, err)
	}
}

// goldenFiles are the total of the golden sets of format 2, without the pieces.
var goldenFiles = []File{
	{Path: "not-utf8-\xff", After: Version{Mode: 0o100644, ID: "a1"}},
	{Path: "deleted", Before: Version{Mode: Symlink, ID: "b1"}},
	{Path: "large", Before: Version{Mode: 0o100644, ID: "c1"}, After: Version{Mode: 0o100755, ID: "c2"}, LeftOut: TooLarge},
	{Path: "module", Before: Version{Mode: Submodule, ID: "d1"}, After: Version{Mode: Submodule, ID: "d2"}},
}

// writeGoldenSets stores the sets of two turns.
func writeGoldenSets(t *testing.T, blobs blob.Store) []job.Chain {
	files := slices.Clone(goldenFiles)
	writer := NewWriter(t.Context(), blobs, golden.Owner, &Set{})
	files[0].Patch = addPiece(t, writer, "added 한글\n")
	files[1].Patch = addPiece(t, writer, "deleted\n")
	first := &Set{Tree: "tree1", Turn: files[:3], Total: files[:3], Originals: []Piece{addPiece(t, writer, "PACK\x00\xff")}}
	firstChain, err := writer.Finish(first, job.Chain{})
	testenv.Must(t, err)

	writer = NewWriter(t.Context(), blobs, golden.Owner, first)
	files[3].Patch = addPiece(t, writer, "module\n")
	secondChain, err := writer.Finish(&Set{Tree: "tree2", Turn: files[3:], Total: files, Originals: first.Originals}, firstChain)
	testenv.Must(t, err)

	return []job.Chain{firstChain, secondChain}
}

func TestGoldenSetsOfFormat2(t *testing.T) {
	if *golden.Update {
		golden.Record(t, "testdata/format2", func(blobs blob.Store) []job.Chain { return writeGoldenSets(t, blobs) })
	}
	blobs, chains := golden.Load(t, "testdata/format2")
	const leftOut = "# left out, as too large (SHIM_MAX_DIFF_MB): large\n"
	wantPatch(t, blobs, chains[0], Turn, leftOut+"added 한글\ndeleted\n")
	wantPatch(t, blobs, chains[1], Turn, "module\n")
	wantPatch(t, blobs, chains[1], SinceStart, leftOut+"added 한글\ndeleted\nmodule\n")

	set, err := Load(t.Context(), blobs, chains[1].Head)
	testenv.Must(t, err)
	for i := range set.Total {
		set.Total[i].Patch = Piece{}
	}
	if differs := cmp.Diff(goldenFiles, set.Total); differs != "" || set.Tree != "tree2" {
		t.Errorf("the tree is %q, and the total differs (-want +got):\n%s", set.Tree, differs)
	}
	original, err := set.NewReader(t.Context(), blobs).Read(set.Originals[0])
	if err != nil || string(original) != "PACK\x00\xff" {
		t.Errorf("the original is %q, %v", original, err)
	}
}

func storeSet(t *testing.T, blobs blob.Store, format envelope.Format, set any) job.Chain {
	payload, err := envelope.Encode(set)
	testenv.Must(t, err)
	head, err := format.Write(blobs.Create(t.Context(), "owner"), payload)
	testenv.Must(t, err)
	return job.Chain{Head: head}
}

func TestFieldsThatANewerReleaseAddedAreKept(t *testing.T) {
	blobs := blobtest.NewMemory()
	type fields = map[int]any
	newer := storeSet(t, blobs, setFormat, fields{
		3:  []fields{{1: "path", 3: fields{1: 0o100644, 90: "in a version"}, 5: TooLarge, 90: "in a file"}},
		4:  []fields{{1: 1, 90: "in a piece"}},
		90: "in the set",
	})
	// The last of these turns has a Writer whose previous set was never loaded.
	previous, err := Load(t.Context(), blobs, storeTurn(t, blobs, newer, "patch").Head)
	testenv.Must(t, err)
	var continued job.Chain
	for range 2 {
		next := &Set{Total: previous.Total, Originals: previous.Originals}
		continued, err = NewWriter(t.Context(), blobs, "owner", previous).Finish(next, continued)
		testenv.Must(t, err)
		previous = next
	}

	stored, err := blob.Read(t.Context(), blobs, continued.Head)
	testenv.Must(t, err)
	payload, err := setFormat.Open(stored)
	testenv.Must(t, err)
	for _, field := range []string{"in a version", "in a file", "in a piece"} {
		if !strings.Contains(string(payload), field) {
			t.Errorf("a later set has lost the field %s", field)
		}
	}
	if continued.Format != 2 {
		t.Errorf("a later set has format %d, want 2", continued.Format)
	}
	wantPatch(t, blobs, newer, SinceStart, "# left out, as too large (SHIM_MAX_DIFF_MB): path\n")
}

func TestANewerFormatAsksForAnUpgrade(t *testing.T) {
	blobs := blobtest.NewMemory()
	newer := setFormat
	newer.Version++
	chain := storeSet(t, blobs, newer, "anything")
	_, loadErr := Load(t.Context(), blobs, chain.Head)
	_, readErr := readAll(t, blobs, changesAt(chain), Turn)
	_, _, linksErr := Links(t.Context(), blobs, chain.Head)
	for _, err := range []error{loadErr, readErr, linksErr} {
		if !errors.Is(err, blob.ErrUnreachable) || !strings.Contains(err.Error(), "upgrade this one") {
			t.Errorf("got %v", err)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, dir := range []string{"testdata/format1", "testdata/format2"} {
		for _, stored := range golden.Blobs(f, dir) {
			f.Add(stored)
			if plain, err := frame.DecompressBytes(stored, 1<<20); err == nil {
				f.Add(plain)
			}
			// Mutations of compressed bytes rarely reach the CBOR, so the payload is a seed too.
			if payload, err := setFormat.Open(stored); err == nil {
				f.Add([]byte(payload))
			}
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		blobs := blobtest.NewMemory()
		bare, err := blob.Write(t.Context(), blobs, "owner", data)
		testenv.Must(t, err)
		wrapped, err := setFormat.Write(blobs.Create(t.Context(), "owner"), data)
		testenv.Must(t, err)
		for _, head := range []*blob.Ref{bare, wrapped, storeFrame(t, blobs, data)} {
			changes := changesAt(job.Chain{Head: head})
			_, turnErr := readAll(t, blobs, changes, Turn)
			_, totalErr := readAll(t, blobs, changes, SinceStart)
			_, loadErr := Load(t.Context(), blobs, head)
			_, _, linksErr := Links(t.Context(), blobs, head)
			for _, err := range []error{turnErr, totalErr, loadErr, linksErr} {
				if err != nil && !errors.Is(err, blob.ErrDamaged) && !errors.Is(err, blob.ErrUnreachable) {
					t.Errorf("got %v, which callers cannot classify", err)
				}
			}
		}
	})
}

package snapshot

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
)

func mutateSome(t *rapid.T, dir string) {
	for range rapid.IntRange(0, 6).Draw(t, "changes") {
		mutate(t, dir)
	}
}

// drawCheckout returns a checkout with a base at each mount, and its layers. Each base goes on from an earlier one.
func drawCheckout(t *testing.T, rt *rapid.T) (*Tree, Layers) {
	blobs := Cached(blobtest.NewMemory(), rapid.SampledFrom([]int64{0, 1 << 20}).Draw(rt, "cache"))
	checkout := newTree(t, blobs, "owner")
	var layers Layers
	for _, mount := range rapid.SampledFrom([][]string{{""}, {"a"}, {"b/a", "a"}}).Draw(rt, "mounts") {
		dir := filepath.Join(checkout.Anchor, mount)
		testenv.Must(t, os.MkdirAll(dir, 0o755))
		var files job.Chain
		for _, owner := range []string{"earlier", "later"} {
			mutateSome(rt, dir)
			makeLikeACheckout(t, dir)
			saved, err := (&Tree{Blobs: blobs, Owner: owner, Anchor: dir, Dir: "."}).SaveBase(t.Context(), files)
			testenv.Must(t, err)
			files = saved.Chain
		}
		layers.Bases = append(layers.Bases, job.Mount{Path: mount, Base: job.Base{Files: files}})
	}
	return checkout, layers
}

// makeLikeACheckout takes away what git never checks out: hard links, links in .git, and modes that keep the owner out.
func makeLikeACheckout(t *testing.T, dir string) {
	testenv.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		isLink := entry.Type() == fs.ModeSymlink
		switch {
		case err != nil:
			return err
		case disk.HasHardLinks(info) || isLink && inGitFolder(path):
			return os.Remove(path)
		case isLink:
			return nil
		}
		return os.Chmod(path, info.Mode()|0o700)
	}))
}

// checkOutFrom returns a callback for Reset that copies files from a checkout.
func checkOutFrom(t *testing.T, checkout, tree *Tree) func(context.Context, []string) error {
	return func(_ context.Context, paths []string) error {
		for _, path := range paths {
			copyPath(t, checkout, tree, path)
		}
		return nil
	}
}

func TestAnyChangesOnAnyBasesSurviveEachWayOfRestoringThem(t *testing.T) {
	testenv.SeedRapid(t)
	rapid.Check(t, func(rt *rapid.T) {
		checkout, layers := drawCheckout(t, rt)
		pristine := describe(checkout.Anchor)
		want := func(what string, want, got map[string]string) {
			if differs := cmp.Diff(want, got); differs != "" {
				rt.Fatalf("%s differs (-want +got):\n%s", what, differs)
			}
		}
		here := copyOf(t, checkout)
		prepared := copyOf(t, checkout)
		stale := newTree(t, checkout.Blobs, "owner")
		for range 3 {
			mutateSome(rt, here.Anchor)
			if rapid.Bool().Draw(rt, "wasteful") {
				layers.Chain.Bytes = 1 << 40
			}
			saveOn(t, here, &layers)
			saved := describe(here.Anchor)
			want("the stored tree", saved, describeStored(t, here.Blobs, layers))

			mutate(rt, stale.Anchor)
			testenv.Must(t, stale.Restore(t.Context(), layers, DeleteLeftOut))
			want("the restored tree", saved, describe(stale.Anchor))

			apply(t, prepared, layers)
			want("the prepared tree", saved, describe(prepared.Anchor))

			switch rapid.SampledFrom([]string{"stay", "restored", "prepared", "compared"}).Draw(rt, "next") {
			case "restored":
				here = stale
				stale = newTree(t, checkout.Blobs, "owner")
			case "prepared":
				here = prepared
				prepared = copyOf(t, checkout)
			case "compared":
				here = &Tree{Blobs: here.Blobs, Owner: "fork", Anchor: here.Anchor, Dir: "."}
				testenv.Must(t, here.Compare(t.Context(), layers))
			}
			mutate(rt, prepared.Anchor)
			testenv.Must(t, prepared.Reset(t.Context(), checkOutFrom(t, checkout, prepared)))
			want("the reset tree", pristine, describe(prepared.Anchor))
		}
	})
}

// newCheckout returns a tree with a few large files, as git would leave them.
func newCheckout(t *testing.T) *Tree {
	checkout := newTree(t, newCountingStore(), "base")
	applyEdits(t, checkout, edit{".git/HEAD", 0o644, "ref: refs/heads/main\n"}, edit{"README", 0o644, "read me"})
	for i := range 4 {
		applyEdits(t, checkout, edit{fmt.Sprintf("src/%d", i), 0o644, noise(i, 100_000)})
	}
	return checkout
}

func TestWhatABaseHasIsNotStoredAgainAndDoesNotCount(t *testing.T) {
	checkout := newCheckout(t)
	for name, change := range map[string]func(dir string) error{
		"nothing":   func(string) error { return nil },
		"touched":   func(dir string) error { return os.Chtimes(dir+"/src/0", editTime, editTime.Add(1e9)) },
		"rewritten": func(dir string) error { return os.WriteFile(dir+"/src/0", []byte(noise(0, 100_000)), 0) },
		"chmod":     func(dir string) error { return os.Chmod(dir+"/src/0", 0o755) },
		"moved":     func(dir string) error { return os.Rename(dir+"/src", dir+"/lib") },
		"copied":    func(dir string) error { return os.CopyFS(dir+"/lib", os.DirFS(dir+"/src")) },
	} {
		t.Run(name, func(t *testing.T) {
			layers := mountAtTop(t, checkout)
			tree := copyOf(t, checkout)
			tree.MaxBytes = 1000
			testenv.Must(t, change(tree.Anchor))
			if stored := saveOn(t, tree, &layers); stored > 1000 {
				t.Errorf("stored %d bytes", stored)
			}
			wantSameFiles(t, tree, restoredFrom(t, tree.Blobs, layers))
		})
	}
}

func TestABaseHoldsOnlyWhatEveryCheckoutHasAndEachContentOnce(t *testing.T) {
	checkout := newCheckout(t)
	applyEdits(t, checkout, edit{".git/lfs/objects/twin", 0o644, noise(0, 100_000)}, edit{"sub/.git/config", 0o644, "secret"})
	layers := mountAtTop(t, checkout)
	want := ".git .git/lfs .git/lfs/objects .git/lfs/objects/twin README src src/0 src/1 src/2 src/3 sub sub/.git"
	if got := strings.Join(storedPaths(t, checkout.Blobs, layers), " "); got != want {
		t.Errorf("the base has %s", got)
	}
	if stored := layers.Bases[0].Base.Files.Stored; stored > 410_000 {
		t.Errorf("the base takes %d bytes, want the twin to take none", stored)
	}
}

func TestALaterBaseStoresOnlyItsCommitAndItsChainStaysShort(t *testing.T) {
	checkout := newCheckout(t)
	earlier := mountAtTop(t, checkout).Bases[0].Base.Files
	later := newTree(t, checkout.Blobs, "later")
	testenv.Must(t, os.CopyFS(later.Anchor, os.DirFS(checkout.Anchor))) // This gives each file another time.
	saved, err := later.SaveBase(t.Context(), earlier)
	if err != nil || saved != (Saved{Chain: earlier}) {
		t.Fatalf("the same files gave %+v, %v", saved, err)
	}
	for commit := 1; commit <= maxBasePacks; commit++ {
		applyEdits(t, later, edit{"README", 0o644, fmt.Sprint(commit)})
		saved, err = later.SaveBase(t.Context(), saved.Chain)
		if isLast := commit == maxBasePacks; err != nil || saved.NewChain != isLast || saved.Bytes > 1000 && !isLast {
			t.Fatalf("commit %d gave %+v, %v", commit, saved, err)
		}
	}
	testenv.Must(t, later.Blobs.Delete(t.Context(), "base"))
	applyEdits(t, later, edit{".git/HEAD", 0, ""})
	wantSameFiles(t, later, restored(t, later.Blobs, "owner", saved.Chain))
}

func TestACompactionRewritesOnlyTheConversationsOwnFiles(t *testing.T) {
	checkout := newCheckout(t)
	layers := mountAtTop(t, checkout)
	tree := copyOf(t, checkout)
	applyEdits(t, tree, edit{"src/0", 0, ""})
	testenv.Must(t, os.Rename(tree.Anchor+"/src", tree.Anchor+"/lib"))
	for turn := range 129 {
		applyEdits(t, tree, edit{"README", 0o644, fmt.Sprint(turn)})
		if stored := saveOn(t, tree, &layers); stored > 1000 {
			t.Fatalf("turn %d stored %d bytes", turn, stored)
		}
	}
	if layers.Chain.Packs != 1 {
		t.Errorf("the chain has %d packs, want a new one", layers.Chain.Packs)
	}
	deleteExcept(t, tree.Blobs, layers.Chain.Head)
	wantSameFiles(t, tree, restoredFrom(t, tree.Blobs, layers))
}

func TestTheFirstSaveCorrectsACheckoutThatDiffersFromItsBase(t *testing.T) {
	checkout := newCheckout(t)
	layers := mountAtTop(t, checkout)
	applyEdits(t, checkout, edit{"README", 0o644, "an LFS pointer"}, edit{"src/0", 0, ""}, edit{"src/1", 0o755, noise(1, 100_000)})
	tree := copyOf(t, checkout)
	saveOn(t, tree, &layers)
	wantSameFiles(t, tree, restoredFrom(t, tree.Blobs, layers))
}

func TestASaveToAnotherChainThanTheTreeKnowsBeginsANewOne(t *testing.T) {
	checkout := newCheckout(t)
	layers := mountAtTop(t, checkout)
	tree := copyOf(t, checkout)
	saveOn(t, tree, &layers)
	applyEdits(t, tree, edit{"README", 0o644, "saved, but never committed"})
	saveOn(t, tree, new(layers))
	saveOn(t, tree, &layers)
	wantSameFiles(t, tree, restoredFrom(t, tree.Blobs, layers))
}

func TestApplyReadsNothingOfTheBaseAndNamesWhatItChanged(t *testing.T) {
	checkout := newCheckout(t)
	applyEdits(t, checkout, edit{".git/shallow", 0o644, "gone"})
	layers := mountAtTop(t, checkout)
	tree := copyOf(t, checkout)
	applyEdits(t, tree, edit{"README", 0o644, "edited"}, edit{"src/0", 0, ""}, edit{".git/shallow", 0, ""})
	saveOn(t, tree, &layers)

	testenv.Must(t, tree.Blobs.Delete(t.Context(), "base"))
	fork := copyOf(t, checkout)
	wantPaths(t, "changed", apply(t, fork, layers), ".git/HEAD .git/shallow README src/0")
	wantSameFiles(t, tree, fork)
	if _, err := fork.Apply(t.Context(), layers); err == nil {
		t.Error("a used tree was taken for pristine")
	}
}

func TestAppendKeepsWhatTheFolderLacks(t *testing.T) {
	blobs := blobtest.NewMemory()
	var chain job.Chain
	for _, name := range []string{"pack/1", "pack/2"} {
		tree := newTree(t, blobs, "owner")
		applyEdits(t, tree, edit{name, 0o444, name})
		chain.Bytes = 1 << 40 // Any other save would begin a new chain.
		saved, err := tree.Append(t.Context(), chain)
		testenv.Must(t, err)
		chain = saved.Chain
	}
	if got := storedPaths(t, blobs, Layers{Chain: chain}); !slices.Equal(got, []string{"pack", "pack/1", "pack/2"}) {
		t.Errorf("the chain has %v", got)
	}
}

func TestCompareDistrustsTheStampsOfACheckout(t *testing.T) {
	checkout := newCheckout(t)
	layers := mountAtTop(t, checkout)
	applyEdits(t, checkout, edit{"README", 0o644, "READ ME"})
	tree := copyOf(t, checkout)
	testenv.Must(t, os.Chtimes(tree.Anchor+"/src/0", editTime, editTime.Add(1e9)))
	testenv.Must(t, tree.Compare(t.Context(), layers))
	saveOn(t, tree, &layers)
	wantPaths(t, "stored", ownPaths(t, tree, layers), ".git/HEAD README")
	wantSameFiles(t, tree, restoredFrom(t, tree.Blobs, layers))
}

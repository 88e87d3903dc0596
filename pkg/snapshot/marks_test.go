package snapshot

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/internal/testenv"
)

var ignoringOutput = ignoring("build", "node_modules", ".env")

func runSetUp(t *testing.T, tree *Tree) {
	applyEdits(t, tree,
		edit{"build/app", 0o755, "built"},
		edit{"build/config", 0o644, "default"},
		edit{"node_modules/lib/index.js", 0o644, "installed"},
		edit{".env", 0o644, "KEY="},
		edit{"README", 0o644, "as the set-up left it"})
}

// prepare returns a pristine copy of a checkout in which the set-up has run.
func prepare(t *testing.T, checkout *Tree) *Tree {
	tree := copyOf(t, checkout)
	tree.LeaveOut = []string{"node_modules"}
	runSetUp(t, tree)
	testenv.Must(t, tree.MarkRebuildable(t.Context(), nil))
	return tree
}

func ownPaths(t *testing.T, tree *Tree, layers Layers) []string {
	return storedPaths(t, tree.Blobs, Layers{Chain: layers.Chain})
}

func TestSetUpOutputIsSavedOnlyOnceItIsEditedOrTracked(t *testing.T) {
	checkout := newCheckout(t)
	layers := mountAtTop(t, checkout)
	tree := prepare(t, checkout)
	scanAndSave(t, tree, &layers, ignoringOutput)
	wantPaths(t, "at first", ownPaths(t, tree, layers), ".git/HEAD README")

	applyEdits(t, tree, edit{"build/config", 0o644, "edited"})
	scanAndSave(t, tree, &layers, ignoringOutput)
	wantPaths(t, "after an edit", ownPaths(t, tree, layers), ".git/HEAD README build build/config")

	applyEdits(t, tree, edit{".gitignore", 0o644, "build\n"})
	scanAndSave(t, tree, &layers, ignoring("build", "node_modules"))
	wantPaths(t, "once git tracks .env", ownPaths(t, tree, layers), ".env .git/HEAD .gitignore README build build/config")

	testenv.Must(t, os.RemoveAll(tree.Anchor+"/node_modules"))
	scan := scanAndSave(t, tree, &layers, func(path string) bool {
		t.Errorf("git was asked about %q after a turn that changed nothing", path)
		return true
	})
	wantPaths(t, "changed", scan.Changed(), "")
}

func TestEditsOutliveTheSetUpOfAnotherWorkspace(t *testing.T) {
	checkout := newCheckout(t)
	layers := mountAtTop(t, checkout)
	tree := prepare(t, checkout)
	applyEdits(t, tree, edit{"build/config", 0o644, "edited"}, edit{".env", 0o644, "KEY=1"}, edit{"README", 0o644, "read me"})
	scanAndSave(t, tree, &layers, ignoringOutput)

	prepared := prepare(t, checkout)
	apply(t, prepared, layers)

	cold := restoredFrom(t, tree.Blobs, layers)
	cold.LeaveOut = tree.LeaveOut
	runSetUp(t, cold)
	testenv.Must(t, cold.Reapply(t.Context()))
	testenv.Must(t, cold.MarkRebuildable(t.Context(), nil))

	// A worker that has forgotten the tree finds it on its disk.
	reopened := &Tree{Blobs: tree.Blobs, Owner: "owner", Anchor: tree.Anchor, Dir: ".", LeaveOut: tree.LeaveOut}
	testenv.Must(t, reopened.Restore(t.Context(), layers, KeepLeftOut))

	for _, got := range []*Tree{prepared, cold, reopened} {
		wantSameFiles(t, tree, got)
		next := layers
		scanAndSave(t, got, &next, ignoringOutput)
		if next.Chain != layers.Chain {
			t.Errorf("the next save stored %v", ownPaths(t, tree, next))
		}
	}
}

func TestARepositoryInSetUpOutputIsNeverCutInHalf(t *testing.T) {
	checkout := newCheckout(t)
	for changed, wantStored := range map[string]string{
		"build/dep/source":     ".git/HEAD build build/dep build/dep/source",
		"build/dep/.git/index": ".git/HEAD build build/dep build/dep/.git build/dep/.git/HEAD build/dep/.git/index",
	} {
		layers := mountAtTop(t, checkout)
		tree := copyOf(t, checkout)
		for _, path := range []string{"source", ".git/HEAD", ".git/index"} {
			applyEdits(t, tree, edit{"build/dep/" + path, 0o644, "cloned"})
		}
		testenv.Must(t, tree.MarkRebuildable(t.Context(), nil))
		applyEdits(t, tree, edit{changed, 0o644, "changed"})
		for range 2 {
			scanAndSave(t, tree, &layers, ignoringOutput)
			wantPaths(t, "stored", ownPaths(t, tree, layers), wantStored)
		}

		before := describe(tree.Anchor)
		testenv.Must(t, tree.Restore(t.Context(), layers, KeepLeftOut))
		if differs := cmp.Diff(before, describe(tree.Anchor)); differs != "" {
			t.Errorf("after a change to %s, reopening the tree has changed it:\n%s", changed, differs)
		}
	}
}

func TestApplyUndoesWhatOnlyThisSetUpDidAndMakesEditsNewerThanItsOutput(t *testing.T) {
	checkout := newCheckout(t)
	layers := mountAtTop(t, checkout)
	tree := copyOf(t, checkout)
	applyEdits(t, tree, edit{"src/0", 0o644, "edited last"}, edit{"src/1", 0o644, "edited first"})
	testenv.Must(t, os.Chtimes(tree.Anchor+"/src/1", editTime, editTime.Add(-1e9)))
	saveOn(t, tree, &layers)

	prepared := prepare(t, checkout)
	apply(t, prepared, layers)
	if readme, _ := os.ReadFile(prepared.Anchor + "/README"); string(readme) != "read me" {
		t.Errorf("README says %q", readme)
	}
	var last fs.FileInfo
	for _, name := range []string{"build/app", "src/1", "src/0"} {
		info, err := os.Stat(filepath.Join(prepared.Anchor, name))
		testenv.Must(t, err)
		if last != nil && !info.ModTime().After(last.ModTime()) {
			t.Errorf("%s is not newer than %s", name, last.Name())
		}
		last = info
	}
}

func TestRestampFollowsACheckoutToAnotherCommit(t *testing.T) {
	checkout := newCheckout(t)
	tree := prepare(t, checkout)
	commit := []edit{{"src/0", 0, ""}, {"src/1", 0o644, "later"}, {"new/dir/file", 0o644, "new"}, {"build/tracked", 0o644, "new"}}
	applyEdits(t, checkout, commit...)
	applyEdits(t, tree, commit...)
	testenv.Must(t, tree.Restamp(t.Context(), []string{"src/0", "src/1", "new/dir/file", "build/tracked", "gone/file"}))
	marked := describe(tree.Anchor)

	layers := mountAtTop(t, checkout)
	tracks := ignoring("build/app", "build/config", "node_modules", ".env")
	wantPaths(t, "changed", scanAndSave(t, tree, &layers, tracks).Changed(), "README")
	wantPaths(t, "stored", ownPaths(t, tree, layers), ".git/HEAD README")

	testenv.Must(t, tree.Reset(t.Context(), nil))
	if differs := cmp.Diff(marked, describe(tree.Anchor)); differs != "" {
		t.Errorf("a reset has changed the files:\n%s", differs)
	}
}

func TestResetLeavesNothingOfATurn(t *testing.T) {
	checkout := newCheckout(t)
	tree := prepare(t, checkout)
	marked := describe(tree.Anchor)
	for range 2 {
		// The edit to src/0 keeps its size and its time.
		applyEdits(t, tree, edit{"src/0", 0o644, noise(9, 100_000)}, edit{"src/1", 0, ""}, edit{".git/HEAD", 0o644, "elsewhere"})
		applyEdits(t, tree, edit{"node_modules/lib/planted.js", 0o644, "new"}, edit{".git/hooks/post-checkout", 0o755, "new"})
		testenv.Must(t, syscall.Mkfifo(tree.Anchor+"/build/pipe", 0o600))
		testenv.Must(t, os.Chmod(tree.Anchor+"/node_modules/lib", fs.ModeSetgid|0o755))
		testenv.Must(t, os.Chmod(tree.Anchor+"/src", 0o500))

		testenv.Must(t, tree.Reset(t.Context(), func(ctx context.Context, paths []string) error {
			wantPaths(t, "to check out", paths, "src/0 src/1")
			return checkOutFrom(t, checkout, tree)(ctx, paths)
		}))
		if differs := cmp.Diff(marked, describe(tree.Anchor)); differs != "" {
			t.Errorf("the files differ (-marked +reset):\n%s", differs)
		}
	}
	layers := mountAtTop(t, checkout)
	wantPaths(t, "changed", scanAndSave(t, tree, &layers, ignoringOutput).Changed(), "README")
}

func TestResetFailsForWhatItCannotBringBack(t *testing.T) {
	checkout := newCheckout(t)
	for name, change := range map[string]edit{
		"edited output":             {"node_modules/lib/index.js", 0o644, "tampered!"},
		"deleted output":            {".env", 0, ""},
		"a file the set-up changed": {"README", 0o644, "edited"},
		"a checkout that is short":  {"src/0", 0, ""},
	} {
		tree := prepare(t, checkout)
		applyEdits(t, tree, change)
		err := tree.Reset(t.Context(), func(context.Context, []string) error {
			return os.WriteFile(tree.Anchor+"/src/0", []byte("an LFS pointer"), 0o644)
		})
		if !errors.Is(err, ErrCannotReset) {
			t.Errorf("for %s, got %v", name, err)
		}
	}
}

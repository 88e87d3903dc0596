package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/job"
)

// mutate makes one random change in a folder. Many such changes fail, as creating a file below a file does, and that is a case too.
func mutate(t *rapid.T, dir string) {
	name := rapid.SampledFrom([]string{"a", "b", ".git", "new\nline", "not-utf8-\xff", "-r"})
	path := filepath.Join(rapid.SliceOfN(name, 1, 3).Draw(t, "path")...)
	content := rapid.SliceOfN(rapid.ByteRange(0, 1), 0, 3).Draw(t, "content")
	root, err := os.OpenRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	_ = root.MkdirAll(filepath.Dir(path), 0o755)
	changes := []string{"delete", "mkdir", "link", "chmod", "append", "write", "write", "write", "touch", "move", "hard link"}
	switch rapid.SampledFrom(changes).Draw(t, "change") {
	case "touch":
		_ = root.Chtimes(path, editTime, editTime)
	case "move":
		_ = root.Rename(path, filepath.Join(rapid.SliceOfN(name, 1, 2).Draw(t, "to")...))
	case "hard link":
		if info, err := root.Lstat(path); err == nil && info.Mode().IsRegular() {
			_ = root.Link(path, name.Draw(t, "to"))
		}
	case "delete":
		_ = root.RemoveAll(path)
	case "mkdir":
		_ = root.Mkdir(path, 0o755)
	case "link":
		_ = root.Symlink(rapid.SampledFrom([]string{"/etc/passwd", "../..", "a", "nowhere"}).Draw(t, "target"), path)
	case "chmod":
		if info, err := root.Lstat(path); err == nil && info.Mode().Type() != fs.ModeSymlink {
			_ = root.Chmod(path, rapid.SampledFrom([]fs.FileMode{0, 0o400, 0o500, 0o600, 0o777}).Draw(t, "mode"))
		}
	case "append":
		if file, err := root.OpenFile(path, os.O_APPEND|os.O_WRONLY|os.O_CREATE, 0o644); err == nil {
			_, _ = file.Write(content)
			_ = file.Close()
		}
	case "write":
		_ = root.WriteFile(path, content, 0o644)
	}
}

func TestAnyTreeSurvivesSavesAndRestoresBetweenTwoDisks(t *testing.T) {
	testenv.SeedRapid(t)
	rapid.Check(t, func(rt *rapid.T) {
		blobs := blobtest.NewMemory()
		here := newTree(t, blobs, "owner")
		there := newTree(t, blobs, "owner")
		here.Logs = rapid.Bool().Draw(rt, "logs")
		there.Logs = here.Logs
		var chain job.Chain
		for range 4 {
			for range rapid.IntRange(0, 8).Draw(rt, "changes") {
				mutate(rt, here.Anchor)
			}
			saved, err := here.Save(t.Context(), Layers{Chain: chain})
			if err != nil {
				rt.Fatal(err)
			}
			chain = saved.Chain
			mutate(rt, there.Anchor) // A turn that was never saved may leave anything behind.
			if err := there.Restore(t.Context(), Layers{Chain: chain}, DeleteLeftOut); err != nil {
				rt.Fatal(err)
			}
			if differs := cmp.Diff(describe(here.Anchor), describe(there.Anchor)); differs != "" {
				rt.Fatal(differs)
			}
			if rapid.Bool().Draw(rt, "move") {
				here, there = there, here
			}
		}
	})
}

func TestALogStoresOnlyItsNewLinesAndItsChainStaysShort(t *testing.T) {
	blobs := blobtest.NewMemory()
	tree := newTree(t, blobs, "owner")
	tree.Logs = true
	applyEdits(t, tree, edit{"log", 0o644, string(blobtest.Noise(300_000))})
	saved := save(t, tree, job.Chain{})
	if again := save(t, tree, saved.Chain); again.Chain != saved.Chain {
		t.Errorf("a save without a change made %+v of %+v", again.Chain, saved.Chain)
	}

	log, err := os.OpenFile(filepath.Join(tree.Anchor, "log"), os.O_APPEND|os.O_WRONLY, 0)
	testenv.Must(t, err)
	defer log.Close()
	newChains := 0
	for i := range 140 {
		fmt.Fprintln(log, "line", i)
		saved = save(t, tree, saved.Chain)
		if saved.NewChain {
			newChains++
			deleteExcept(t, blobs, blobsOf(t, blobs, saved.Chain)...)
		} else if saved.Bytes > 1000 {
			t.Fatalf("one more line stored %d bytes", saved.Bytes)
		}
	}
	if newChains != 1 {
		t.Errorf("the chain was replaced %d times, want once", newChains)
	}
	wantSameFiles(t, tree, restored(t, blobs, "owner", saved.Chain))
}

func TestALogThatWasRewrittenIsStoredWhole(t *testing.T) {
	blobs := blobtest.NewMemory()
	tree := newTree(t, blobs, "owner")
	tree.Logs = true
	applyEdits(t, tree, edit{"log", 0o644, "first\n"})
	chain := save(t, tree, job.Chain{}).Chain
	applyEdits(t, tree, edit{"log", 0o644, "other\nand longer\n"})
	wantSameFiles(t, tree, restored(t, blobs, "owner", save(t, tree, chain).Chain))
}

func TestFoldersThatCanBeRebuiltAreLeftOut(t *testing.T) {
	blobs := blobtest.NewMemory()
	tree := newTree(t, blobs, "owner")
	tree.LeaveOut = []string{"venv"}
	applyEdits(t, tree, edit{"venv/a", 0o644, ""}, edit{"tracked/venv/b", 0o644, ""}, edit{".git/venv/c", 0o644, ""})
	scan, err := tree.Scan(t.Context(), func(dir string) bool { return dir == "tracked/venv" })
	testenv.Must(t, err)
	defer scan.Close()
	saved, err := scan.Save(t.Context(), Layers{})
	testenv.Must(t, err)

	want := []string{".git", ".git/venv", ".git/venv/c", "tracked", "tracked/venv", "tracked/venv/b"}
	if got := storedPaths(t, blobs, Layers{Chain: saved.Chain}); !slices.Equal(got, want) || !slices.Equal(scan.LeftOut, []string{"venv"}) {
		t.Errorf("stored %v and left out %v; want %v and venv", got, scan.LeftOut, want)
	}
	for _, keep := range []bool{KeepLeftOut, DeleteLeftOut} {
		testenv.Must(t, tree.Restore(t.Context(), Layers{Chain: saved.Chain}, keep))
		if _, kept := describe(tree.Anchor)["venv/a"]; kept != keep {
			t.Errorf("after a restore with keepLeftOut = %v, kept = %v", keep, kept)
		}
	}
}

func TestOnlyChoosesAmongTheNamesAtTheTop(t *testing.T) {
	blobs := blobtest.NewMemory()
	tree := newTree(t, blobs, "owner")
	tree.Only = []string{"session*"}
	applyEdits(t, tree, edit{"sessions/any", 0o644, ""}, edit{"credentials", 0o644, ""}, edit{"cache/session", 0o644, ""})
	got := storedPaths(t, blobs, Layers{Chain: save(t, tree, job.Chain{}).Chain})
	if want := []string{"sessions", "sessions/any"}; !slices.Equal(got, want) {
		t.Errorf("stored %v, want %v", got, want)
	}
}

func TestATreeOverItsLimitNamesItsLargestPaths(t *testing.T) {
	tree := newTree(t, blobtest.NewMemory(), "owner")
	tree.MaxBytes = 1 << 20
	applyEdits(t, tree, edit{"small", 0o644, "a"}, edit{"dir/large", 0o644, strings.Repeat("a", 2<<20)})
	_, err := tree.Save(t.Context(), Layers{})
	const want = `it holds 2 MiB and the limit is 1 MiB (SHIM_MAX_WORKSPACE_MB); the largest paths are "dir" (2 MiB), "small" (0 MiB)`
	if err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestAfterCompareOnlyTheDifferenceIsStored(t *testing.T) {
	blobs := blobtest.NewMemory()
	tree := newTree(t, blobs, "owner")
	applyEdits(t, tree, edit{"same", 0o644, "same"}, edit{"deleted", 0o644, "deleted"})
	before := save(t, tree, job.Chain{}).Chain
	applyEdits(t, tree, edit{"deleted", 0, ""}, edit{"new", 0o644, "new"})

	reopened := &Tree{Blobs: blobs, Owner: "owner", Anchor: tree.Anchor, Dir: "."}
	testenv.Must(t, reopened.Compare(t.Context(), Layers{Chain: before}))
	after := save(t, reopened, before).Chain
	if added := after.Bytes - before.Bytes; added != int64(len("new")) || after.Packs != 2 {
		t.Errorf("the chain has %d more bytes in %d packs, want only the new file in a second pack", added, after.Packs)
	}
	wantSameFiles(t, tree, restored(t, blobs, "owner", after))
}

func TestMissingBytesAreNoticed(t *testing.T) {
	blobs := blobtest.NewMemory()
	tree := newTree(t, blobs, "owner")
	applyEdits(t, tree, edit{"large", 0o644, string(blobtest.Noise(maxInlineBytes + 1))})
	chain := save(t, tree, job.Chain{}).Chain

	deleteExcept(t, blobs, chain.Head) // This deletes the contents, and keeps the index.
	if err := newTree(t, blobs, "owner").Restore(t.Context(), Layers{Chain: chain}, DeleteLeftOut); !errors.Is(err, blob.ErrDamaged) {
		t.Errorf("without the contents, Restore gave %v", err)
	}
	testenv.Must(t, blobs.Delete(t.Context(), "owner"))
	if err := tree.Restore(t.Context(), Layers{Chain: chain}, DeleteLeftOut); !errors.Is(err, blob.ErrDamaged) {
		t.Errorf("without the index, Restore gave %v", err)
	}
}

func TestContentThatDoesNotMatchItsHashIsNoticed(t *testing.T) {
	blobs := blobtest.NewMemory()
	tree := newTree(t, blobs, "owner")
	applyEdits(t, tree, edit{"file", 0o644, "content"})
	pack, err := readIndex(t.Context(), blobs, save(t, tree, job.Chain{}).Chain.Head)
	testenv.Must(t, err)
	pack.Entries[0].SHA256[0]++

	altered := storeIndex(t, blobs, indexFormat, pack)
	if err := tree.Restore(t.Context(), Layers{Chain: altered}, DeleteLeftOut); !errors.Is(err, blob.ErrDamaged) {
		t.Errorf("Restore gave %v, want ErrDamaged", err)
	}
}

func TestLinksAndPipesLeadNowhere(t *testing.T) {
	blobs := blobtest.NewMemory()
	outside := t.TempDir()
	testenv.Write(t, filepath.Join(outside, "secret"), "secret")
	before := describe(outside)

	source := newTree(t, blobs, "owner")
	applyEdits(t, source, edit{"dir/secret", 0o644, "overwritten"})
	testenv.Must(t, syscall.Mkfifo(filepath.Join(source.Anchor, "pipe"), 0o600))
	chain := save(t, source, job.Chain{}).Chain

	target := newTree(t, blobs, "owner")
	applyEdits(t, target, edit{"dir", fs.ModeSymlink, outside})
	escaping := &Tree{Blobs: blobs, Owner: "owner", Anchor: target.Anchor, Dir: "dir"}
	if _, err := escaping.Save(t.Context(), Layers{}); err == nil {
		t.Error("a tree whose own folder is a link to elsewhere was saved")
	}
	testenv.Must(t, escaping.Restore(t.Context(), Layers{Chain: chain}, DeleteLeftOut))
	if got := slices.Sorted(maps.Keys(describe(target.Anchor))); !slices.Equal(got, []string{"dir", "dir/dir", "dir/dir/secret"}) {
		t.Errorf("the tree whose own folder was a link has %v", got)
	}

	testenv.Must(t, os.RemoveAll(filepath.Join(target.Anchor, "dir")))
	applyEdits(t, target, edit{"dir", fs.ModeSymlink, outside})
	testenv.Must(t, target.Restore(t.Context(), Layers{Chain: chain}, DeleteLeftOut))
	if differs := cmp.Diff(before, describe(outside)); differs != "" {
		t.Errorf("the folder outside has changed:\n%s", differs)
	}
	if got := slices.Sorted(maps.Keys(describe(target.Anchor))); !slices.Equal(got, []string{"dir", "dir/secret"}) {
		t.Errorf("the restored tree has %v", got)
	}
}

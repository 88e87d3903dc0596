package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/job"
)

// mutate makes one change. Many fail, such as a file under a file, and that is a case too.
func mutate(t *rapid.T, dir string) {
	name := rapid.SampledFrom([]string{"a", "b", ".git", "new\nline", "not-utf8-\xff", "-r"})
	at := filepath.Join(rapid.SliceOfN(name, 1, 3).Draw(t, "path")...)
	root, _ := os.OpenRoot(dir)
	defer root.Close()
	content := rapid.SliceOfN(rapid.Byte(), 0, 4).Draw(t, "content")
	_ = root.MkdirAll(filepath.Dir(at), 0o755)
	switch rapid.IntRange(0, 6).Draw(t, "change") {
	case 0:
		_ = root.RemoveAll(at)
	case 1:
		_ = root.Mkdir(at, 0o755)
	case 2:
		_ = root.Symlink(rapid.SampledFrom([]string{"/etc/passwd", "../..", "a", "nowhere"}).Draw(t, "target"), at)
	case 3:
		if info, err := root.Lstat(at); err == nil && info.Mode()&fs.ModeSymlink == 0 {
			_ = root.Chmod(at, rapid.SampledFrom([]fs.FileMode{0, 0o400, 0o500, 0o600, 0o777}).Draw(t, "mode"))
		}
	case 4:
		if file, err := root.OpenFile(at, os.O_APPEND|os.O_WRONLY|os.O_CREATE, 0o644); err == nil {
			_, _ = file.Write(content)
			_ = file.Close()
		}
	default:
		_ = root.WriteFile(at, content, 0o644)
	}
}

func TestAnyTreeSurvivesSavesAndRestoresBetweenTwoDisks(t *testing.T) {
	testenv.SeedRapid(t)
	b := blobtest.NewMemory()
	ctx := t.Context()
	outer := t
	rapid.Check(t, func(t *rapid.T) {
		owner := job.NewToken()
		logs := rapid.Bool().Draw(t, "logs")
		here := newTree(outer, b, owner)
		there := newTree(outer, b, owner)
		here.Logs = logs
		there.Logs = logs
		var chain job.Chain
		for range 4 {
			for range rapid.IntRange(0, 8).Draw(t, "changes") {
				mutate(t, here.Anchor)
			}
			saved, err := here.Save(ctx, chain)
			chain = saved.Chain
			mutate(t, there.Anchor) // what a turn that did not count left behind
			if err := errors.Join(err, there.Restore(ctx, chain, false)); err != nil {
				t.Fatal(err)
			}
			if differs := cmp.Diff(describe(here.Anchor), describe(there.Anchor)); differs != "" {
				t.Fatal(differs)
			}
			if rapid.Bool().Draw(t, "move") {
				here, there = there, here
			}
		}
	})
}

func TestTheBytesStoredFollowTheChangeAndTheChainStaysShort(t *testing.T) {
	b := blobtest.NewMemory()
	tree := newTree(t, b, "owner")
	tree.Logs = true
	path := filepath.Join(tree.Anchor, "log")
	testenv.Write(t, path, string(blobtest.Noise(1_200_000)))
	saved := save(t, tree, job.Chain{})
	if again := save(t, tree, saved.Chain); again.Chain.Packs != 1 {
		t.Errorf("no change made pack number %d", again.Chain.Packs)
	}
	log, err := os.OpenFile(path, os.O_APPEND|os.O_WRONLY, 0)
	testenv.Must(t, err)
	defer log.Close()
	rewrites := 0
	for i := range 300 {
		fmt.Fprintln(log, "line", i)
		saved = save(t, tree, saved.Chain)
		if saved.Replaces != nil {
			rewrites++
			testenv.Must(t, b.DeleteBefore(t.Context(), saved.Replaces))
		} else if saved.Bytes > 1000 {
			t.Fatalf("one more line stored %d bytes", saved.Bytes)
		}
	}
	restored := newTree(t, b, "owner")
	testenv.Must(t, restored.Restore(t.Context(), saved.Chain, false))
	if differs := cmp.Diff(describe(tree.Anchor), describe(restored.Anchor)); differs != "" || rewrites != 2 {
		t.Errorf("after %d rewrites: %s", rewrites, differs)
	}
}

func TestMissingBytesAreNoticed(t *testing.T) {
	b := blobtest.NewMemory()
	tree := newTree(t, b, "owner")
	testenv.Write(t, filepath.Join(tree.Anchor, "big"), string(blobtest.Noise(1_000_000)))
	chain := save(t, tree, job.Chain{}).Chain
	testenv.Must(t, b.DeleteBefore(t.Context(), chain.Head)) // the contents go, the index stays
	if err := newTree(t, b, "owner").Restore(t.Context(), chain, false); !errors.Is(err, blob.ErrDamaged) {
		t.Errorf("without its contents, Restore gave %v", err)
	}
	chain.Head.Size--
	if err := tree.Restore(t.Context(), chain, false); !errors.Is(err, blob.ErrDamaged) {
		t.Errorf("with another index, Restore gave %v", err)
	}
}

func TestLinksAndPipesLeadNowhere(t *testing.T) {
	b := blobtest.NewMemory()
	outside := testenv.Dir(t)
	testenv.Write(t, filepath.Join(outside, "secret"), "secret")
	before := describe(outside)
	tree := newTree(t, b, "owner")
	other := newTree(t, b, "owner")
	testenv.Write(t, filepath.Join(tree.Anchor, "dir", "secret"), "overwritten")
	testenv.Must(t, errors.Join(syscall.Mkfifo(filepath.Join(tree.Anchor, "pipe"), 0o600), os.Symlink(outside, filepath.Join(other.Anchor, "dir"))))
	chain := save(t, tree, job.Chain{}).Chain

	escaping := &Tree{Blobs: b, Owner: "owner", Anchor: other.Anchor, Dir: "dir"}
	if _, err := escaping.Save(t.Context(), job.Chain{}); err == nil || escaping.Restore(t.Context(), chain, false) == nil {
		t.Error("a tree whose own folder is a link to elsewhere was used")
	}
	testenv.Must(t, other.Restore(t.Context(), chain, false))
	if differs := cmp.Diff(before, describe(outside)); differs != "" || len(describe(other.Anchor)) != 2 {
		t.Errorf("the restored tree is %v, and outside: %s", describe(other.Anchor), differs)
	}
}

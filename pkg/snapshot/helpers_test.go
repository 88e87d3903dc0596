package snapshot

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// newTree returns a tree in an empty folder.
func newTree(t testing.TB, blobs blob.Store, owner string) *Tree {
	dir := t.TempDir()
	t.Cleanup(func() { testenv.Must(t, disk.RemoveAll(dir)) })
	return &Tree{Blobs: blobs, Owner: owner, Anchor: dir, Dir: "."}
}

func save(t *testing.T, tree *Tree, chain job.Chain) Saved {
	t.Helper()
	saved, err := tree.Save(t.Context(), Layers{Chain: chain})
	testenv.Must(t, err)
	return saved
}

// restored returns a new tree that holds what the chain does.
func restored(t *testing.T, blobs blob.Store, owner string, chain job.Chain) *Tree {
	t.Helper()
	tree := newTree(t, blobs, owner)
	testenv.Must(t, tree.Restore(t.Context(), Layers{Chain: chain}, DeleteLeftOut))
	return tree
}

// describe returns the mode and content of each path in a folder. It unlocks what cannot be read, and locks it again.
func describe(dir string) map[string]string {
	found := map[string]string{}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		info, _ := entry.Info()
		if info.Mode().Type() == fs.ModeSymlink {
			target, _ := os.Readlink(path)
			found[entry.Name()] = "link to " + target
			continue
		}
		_ = os.Chmod(path, 0o700)
		content, _ := os.ReadFile(path)
		found[entry.Name()] = fmt.Sprintf("%v %x", info.Mode(), sha256.Sum256(content))
		for name, description := range describe(path) {
			found[entry.Name()+"/"+name] = description
		}
		_ = os.Chmod(path, info.Mode())
	}
	return found
}

func wantSameFiles(t *testing.T, want, got *Tree) {
	t.Helper()
	if differs := cmp.Diff(describe(want.Anchor), describe(got.Anchor)); differs != "" {
		t.Errorf("the files differ (-want +got):\n%s", differs)
	}
}

// editTime is the modification time of each file that applyEdits writes.
var editTime = time.Unix(1_700_000_000, 123_456_789)

// edit gives a path a mode and a content. The content of a link is its target. A mode of zero deletes the path.
type edit struct {
	path    string
	mode    fs.FileMode
	content string
}

func applyEdits(t *testing.T, tree *Tree, edits ...edit) {
	t.Helper()
	for _, e := range edits {
		path := filepath.Join(tree.Anchor, e.path)
		switch {
		case e.mode == 0:
			testenv.Must(t, os.Remove(path))
		case e.mode.Type() == fs.ModeSymlink:
			testenv.Must(t, os.Symlink(e.content, path))
		case e.mode.IsDir():
			testenv.Must(t, os.Mkdir(path, 0o700))
			testenv.Must(t, os.Chmod(path, e.mode))
		default:
			testenv.Write(t, path, e.content)
			testenv.Must(t, os.Chmod(path, e.mode))
			testenv.Must(t, os.Chtimes(path, editTime, editTime))
		}
	}
}

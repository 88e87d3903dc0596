package snapshot

import (
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.checks", "20") // Each check writes to the disk. The slow tests make more, and so can the command line.
	goleak.VerifyTestMain(m)
}

func TestSlowManyMoreTreesSurvive(t *testing.T) {
	checks := flag.Lookup("rapid.checks").Value
	defer func(before string) { testenv.Must(t, checks.Set(before)) }(checks.String())
	testenv.Must(t, checks.Set("500"))
	t.Run("between two disks", TestAnyTreeSurvivesSavesAndRestoresBetweenTwoDisks)
	t.Run("on bases", TestAnyChangesOnAnyBasesSurviveEachWayOfRestoringThem)
}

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
	tree := restoredFrom(t, blobs, Layers{Chain: chain})
	tree.Owner = owner
	return tree
}

// describe returns the mode and content of each path in a folder, and which paths are one file.
// It unlocks only what cannot be read, since that changes a file's stamp.
func describe(dir string) map[string]string {
	found := map[string]string{}
	names := map[uint64][]string{}
	var add func(folder string)
	add = func(folder string) {
		entries, _ := os.ReadDir(filepath.Join(dir, folder))
		for _, entry := range entries {
			name := join(folder, entry.Name())
			path := filepath.Join(dir, name)
			info, _ := entry.Info()
			if info.Mode().Type() == fs.ModeSymlink {
				target, _ := os.Readlink(path)
				found[name] = describeLink(target)
				continue
			}
			isLocked := os.Geteuid() != 0 && (info.Mode()&0o400 == 0 || info.IsDir() && info.Mode()&0o100 == 0)
			if isLocked {
				_ = os.Chmod(path, 0o700)
			}
			var content []byte
			if info.Mode().IsRegular() {
				content, _ = os.ReadFile(path)
				inode, _ := disk.Identity(info)
				names[inode] = append(names[inode], name)
			}
			found[name] = describeFile(info.Mode(), content)
			if info.IsDir() {
				add(name)
			}
			if isLocked {
				_ = os.Chmod(path, info.Mode())
			}
		}
	}
	add("")
	addHardLinks(found, names)
	return found
}

func describeLink(target string) string { return "link to " + target }

func describeFile(mode fs.FileMode, content []byte) string {
	return fmt.Sprintf("%v %x", mode, sha256.Sum256(content))
}

func addHardLinks[K comparable](found map[string]string, groups map[K][]string) {
	for _, names := range groups {
		for _, name := range names {
			if first := slices.Min(names); name != first {
				found[name] += " is " + first
			}
		}
	}
}

// describeStored is describe for a stored tree. It also checks that Walk, List and Find agree.
func describeStored(t *testing.T, blobs blob.Store, layers Layers) map[string]string {
	t.Helper()
	describeOne := func(file *File) string {
		if file.Mode.Type() == fs.ModeSymlink {
			return describeLink(file.Link)
		}
		return describeFile(file.Mode, contentOf(t, file))
	}
	walked := map[string]string{}
	names := map[string][]string{}
	testenv.Must(t, Walk(t.Context(), blobs, layers, func(file *File) error {
		if folder := folderOf(file.Path); folder != "" && walked[folder] == "" {
			t.Errorf("Walk has visited %q before its folder", file.Path)
		}
		walked[file.Path] = describeOne(file)
		names[file.HardLink] = append(names[file.HardLink], file.Path)
		return nil
	}))
	listed := map[string]string{}
	var list func(folder string) error
	list = func(folder string) error {
		return List(t.Context(), blobs, layers, folder, func(file *File) error {
			found, err := Find(t.Context(), blobs, layers, file.Path)
			if err != nil || folderOf(file.Path) != folder {
				return fmt.Errorf("the list of %q has %q: %w", folder, file.Path, err)
			}
			listed[file.Path] = describeOne(found)
			return list(file.Path)
		})
	}
	testenv.Must(t, list(""))
	if differs := cmp.Diff(walked, listed); differs != "" {
		t.Errorf("the readers differ (-Walk +List and Find):\n%s", differs)
	}
	delete(names, "")
	addHardLinks(walked, names)
	return walked
}

func contentOf(t *testing.T, file *File) []byte {
	t.Helper()
	reader := file.Open()
	defer reader.Close()
	content, err := io.ReadAll(reader)
	testenv.Must(t, err)
	return content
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

func storedPaths(t *testing.T, blobs blob.Store, layers Layers) []string {
	t.Helper()
	var paths []string
	testenv.Must(t, Walk(t.Context(), blobs, layers, func(file *File) error {
		paths = append(paths, file.Path)
		return nil
	}))
	slices.Sort(paths)
	return paths
}

// blobsOf returns all the blobs of a chain.
func blobsOf(t *testing.T, blobs blob.Store, chain job.Chain) []*blob.Ref {
	t.Helper()
	var refs []*blob.Ref
	for head := chain.Head; head != nil; {
		parent, data, err := Links(t.Context(), blobs, head)
		testenv.Must(t, err)
		refs = append(append(refs, head), data...)
		head = parent
	}
	return refs
}

func deleteExcept(t *testing.T, blobs blob.Store, kept ...*blob.Ref) {
	t.Helper()
	listing, err := blobs.List(t.Context(), "owner")
	testenv.Must(t, err)
	testenv.Must(t, listing.DeleteExcept(t.Context(), kept))
}

// mountAtTop stores a tree as a base, and returns layers with nothing else.
func mountAtTop(t *testing.T, checkout *Tree) Layers {
	t.Helper()
	saved, err := checkout.SaveBase(t.Context(), job.Chain{})
	testenv.Must(t, err)
	return Layers{Bases: []job.Mount{{Base: job.Base{Files: saved.Chain}}}}
}

// saveOn adds a save to the layers, and returns how many bytes it has stored.
func saveOn(t *testing.T, tree *Tree, layers *Layers) int64 {
	t.Helper()
	saved, err := tree.Save(t.Context(), *layers)
	testenv.Must(t, err)
	layers.Chain = saved.Chain
	return saved.Bytes
}

// copyOf returns another checkout of the same files, which is marked as pristine.
func copyOf(t *testing.T, original *Tree) *Tree {
	t.Helper()
	tree := newTree(t, original.Blobs, "owner")
	copyPath(t, original, tree, ".")
	testenv.Must(t, tree.MarkPristine(t.Context()))
	return tree
}

func copyPath(t *testing.T, from, to *Tree, path string) {
	t.Helper()
	fromRoot, err := from.open()
	testenv.Must(t, err)
	defer fromRoot.Close()
	toRoot, err := to.open()
	testenv.Must(t, err)
	defer toRoot.Close()
	testenv.Must(t, disk.CopyTree(t.Context(), fromRoot, toRoot, path))
}

func restoredFrom(t *testing.T, blobs blob.Store, layers Layers) *Tree {
	t.Helper()
	tree := newTree(t, blobs, "owner")
	testenv.Must(t, tree.Restore(t.Context(), layers, DeleteLeftOut))
	return tree
}

func apply(t *testing.T, tree *Tree, layers Layers) []string {
	t.Helper()
	changed, err := tree.Apply(t.Context(), layers)
	testenv.Must(t, err)
	return changed
}

// noise returns bytes that do not compress, and that differ for each seed.
func noise(seed, size int) string { return string(blobtest.Noise(seed + size)[seed:]) }

// countingStore counts the bytes that are read from it. It calls onUse at each read, and for each new blob.
type countingStore struct {
	blob.Store
	read  atomic.Int64
	onUse func()
}

func newCountingStore() *countingStore {
	return &countingStore{Store: blobtest.NewMemory(), onUse: func() {}}
}

func (s *countingStore) Open(ctx context.Context, ref *blob.Ref) io.ReaderAt {
	return countingReader{store: s, reader: s.Store.Open(ctx, ref)}
}

func (s *countingStore) Create(ctx context.Context, owner string) blob.Writer {
	s.onUse()
	return s.Store.Create(ctx, owner)
}

type countingReader struct {
	store  *countingStore
	reader io.ReaderAt
}

func (r countingReader) ReadAt(into []byte, offset int64) (int, error) {
	r.store.onUse()
	n, err := r.reader.ReadAt(into, offset)
	r.store.read.Add(int64(n))
	return n, err
}

package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
)

func TestABuiltTreeRestoresAndASaveGoesOnFromIt(t *testing.T) {
	for _, files := range []int{3, 2*pageEntries + 7} {
		blobs := blobtest.NewMemory()
		builder := NewBuilder(t.Context(), blobs, "owner")
		want := newTree(t, blobs, "want")
		testenv.Must(t, builder.Add(File{Path: "dir", Mode: fs.ModeDir | 0o755}, nil, 0))
		for i := range files {
			name := fmt.Sprintf("dir/%05d", i)
			content := noise(i, i%3*400)
			testenv.Must(t, builder.Add(File{Path: name, Mode: 0o644, ModTime: 1}, strings.NewReader(content), int64(len(content))))
			testenv.Write(t, want.Anchor+"/"+want.Dir+"/"+name, content)
		}
		chain, err := builder.Finish()
		testenv.Must(t, err)

		got := restored(t, blobs, "owner", chain)
		wantSameFiles(t, want, got)
		testenv.Write(t, got.Anchor+"/"+got.Dir+"/new", "text")
		if saved := save(t, got, chain); saved.NewChain || saved.Chain.Packs != 2 {
			t.Errorf("the next save gave %+v, want a second pack", saved)
		}
	}
}

// Whatever comes, a builder either refuses it, or stores a tree in which nothing lies outside, twice, or below a link or a file.
func TestABuilderStoresOnlySoundTrees(t *testing.T) {
	testenv.SeedRapid(t)
	names := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a", "a", "b", "a-", "\xff", "..", ".", ""}), 1, 3)
	kinds := rapid.SampledFrom([]fs.FileMode{fs.ModeDir, fs.ModeDir, 0, fs.ModeSymlink, fs.ModeNamedPipe})
	rapid.Check(t, func(rt *rapid.T) {
		blobs := blobtest.NewMemory()
		builder := NewBuilder(t.Context(), blobs, "owner")
		taken := map[string]fs.FileMode{}
		for range 30 {
			file := File{Path: strings.Join(names.Draw(rt, "path"), "/"), Mode: kinds.Draw(rt, "kind") | fs.ModeSetuid | 0o700, Link: "/"}
			if err := builder.Add(file, strings.NewReader(""), 0); errors.Is(err, ErrBadTree) {
				continue
			}
			_, isTwice := taken[file.Path]
			folder := folderOf(file.Path)
			isPlain := fs.ValidPath(strings.ToValidUTF8(file.Path, "x")) && file.Path != "." && file.Mode&fs.ModeNamedPipe == 0
			if isTwice || !isPlain || folder != "" && !taken[folder].IsDir() {
				rt.Fatalf("%q (%v) was taken after %v", file.Path, file.Mode, taken)
			}
			taken[file.Path] = file.Mode &^ fs.ModeSetuid
		}
		chain, err := builder.Finish()
		testenv.Must(t, err)
		stored := map[string]fs.FileMode{}
		testenv.Must(t, Walk(t.Context(), blobs, Layers{Chain: chain}, func(file *File) error {
			stored[file.Path] = file.Mode
			return nil
		}))
		if difference := cmp.Diff(taken, stored); difference != "" {
			rt.Fatal(difference)
		}
	})
}

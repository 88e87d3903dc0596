package snapshot

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/envelope"
	"github.com/agentshim/agentshim/pkg/snapshot/internal/golden"
)

// goldenTurns are the edits before each save of the golden chains. Only the second pack has its contents in a blob of their own.
var goldenTurns = [][]edit{
	{
		{"dir", fs.ModeDir | 0o750, ""},
		{"sticky", fs.ModeDir | fs.ModeSticky | 0o777, ""},
		{"dir/not-utf8-\xff", 0o644, "odd name"},
		{"empty", 0o600, ""},
		{"log", 0o644, "one\n"},
		{"replaced", 0o644, "first"},
		{"script", 0o644, "#!/bin/sh\n"},
		{"deleted", 0o644, "soon gone"},
		{"link", fs.ModeSymlink, "dir/not-utf8-\xff"},
	},
	{
		{"large", 0o444, string(blobtest.Noise(257 << 10))},
		{"log", 0o644, "one\ntwo\n"},
		{"deleted", 0, ""},
	},
	{
		{"log", 0o644, "one\ntwo\nthree\n"},
		{"replaced", 0o644, "2nd"},
		{"script", 0o755, "#!/bin/sh\n"},
		{"link", 0, ""},
		{"link", fs.ModeSymlink, "/nowhere"},
	},
}

func writeGoldenChain(t *testing.T, blobs blob.Store) []job.Chain {
	tree := newTree(t, blobs, golden.Owner)
	tree.Logs = true
	var chain job.Chain
	var chains []job.Chain
	for _, edits := range goldenTurns {
		applyEdits(t, tree, edits...)
		chain = save(t, tree, chain).Chain
		chains = append(chains, chain)
	}
	return chains
}

func TestGoldenChains(t *testing.T) {
	if *golden.Update {
		golden.Record(t, "testdata/format3", func(blobs blob.Store) []job.Chain { return writeGoldenChain(t, blobs) })
	}
	for _, format := range []string{"format1", "format2", "format3"} {
		t.Run(format, func(t *testing.T) {
			blobs, chains := golden.Load(t, filepath.Join("testdata", format))
			want := newTree(t, nil, "")
			got := newTree(t, blobs, golden.Owner)
			got.Logs = true
			for turn, edits := range goldenTurns {
				applyEdits(t, want, edits...)
				testenv.Must(t, got.Restore(t.Context(), Layers{Chain: chains[turn]}, DeleteLeftOut))
				wantSameFiles(t, want, got)
			}
			info, err := os.Stat(filepath.Join(got.Anchor, "log"))
			if err != nil || !info.ModTime().Equal(editTime) {
				t.Errorf("the log is %v, %v; want its time to be %v", info, err, editTime)
			}

			// The chain goes on in the current format.
			next := []edit{{"log", 0o644, "one\ntwo\nthree\nfour\n"}, {"empty", 0, ""}}
			applyEdits(t, want, next...)
			applyEdits(t, got, next...)
			continued := save(t, got, chains[len(chains)-1]).Chain
			wantSameFiles(t, want, restored(t, blobs, golden.Owner, continued))

			if continued.Format != 3 || continued.Packs != 4 || continued.Bytes != chains[2].Bytes+int64(len("four\n")) {
				t.Errorf("got %+v, want format 3, with one more pack and line than %+v", continued, chains[2])
			}
		})
	}
}

// storeIndex stores any value as the index of a pack.
func storeIndex(t testing.TB, blobs blob.Store, format envelope.Format, index any) job.Chain {
	payload, err := envelope.Encode(index)
	testenv.Must(t, err)
	head, err := format.Write(blobs.Create(t.Context(), "owner"), payload)
	testenv.Must(t, err)
	return job.Chain{Head: head}
}

func TestFieldsThatANewerReleaseAddedAreIgnored(t *testing.T) {
	blobs := blobtest.NewMemory()
	type fields = map[int]any
	chain := storeIndex(t, blobs, indexFormat, fields{
		2:  []fields{{1: "file", 3: 0o644, 90: "in an entry"}},
		91: "in the index",
	})
	if got := storedPaths(t, blobs, Layers{Chain: chain}); !slices.Equal(got, []string{"file"}) {
		t.Errorf("the tree has %v", got)
	}
}

func TestANewerFormatAsksForAnUpgradeAndLeavesTheFolderAlone(t *testing.T) {
	blobs := blobtest.NewMemory()
	newer := indexFormat
	newer.Version++
	tree := newTree(t, blobs, "owner")
	applyEdits(t, tree, edit{"file", 0o644, "content"})

	err := tree.Restore(t.Context(), Layers{Chain: storeIndex(t, blobs, newer, "anything")}, DeleteLeftOut)
	if !errors.Is(err, blob.ErrUnreachable) || errors.Is(err, blob.ErrDamaged) || !strings.Contains(err.Error(), "upgrade this one") {
		t.Errorf("Restore gave %v", err)
	}
	if _, _, err := Links(t.Context(), blobs, storeIndex(t, blobs, newer, "anything").Head); err == nil {
		t.Error("Links has named the blobs of a format that it does not know")
	}
	if len(describe(tree.Anchor)) != 1 {
		t.Error("the folder has lost its file")
	}
}

func FuzzWalk(f *testing.F) {
	for _, dir := range []string{"testdata/format1", "testdata/format2", "testdata/format3"} {
		first := golden.Blobs(f, dir)[0]
		f.Add(first)
		f.Add(first[:len(first)/2])
		// Mutations of compressed bytes rarely reach the CBOR, so the payload is a seed too.
		if payload, err := indexFormat.Open(first); err == nil {
			f.Add([]byte(payload))
		}
	}
	withoutHash, err := envelope.Encode(index{Entries: []entry{{Path: "file", extent: extent{Size: 1}}}})
	testenv.Must(f, err)
	f.Add([]byte(withoutHash))

	f.Fuzz(func(t *testing.T, data []byte) {
		blobs := blobtest.NewMemory()
		bare, err := blob.Write(t.Context(), blobs, "owner", data)
		testenv.Must(t, err)
		wrapped, err := indexFormat.Write(blobs.Create(t.Context(), "owner"), data)
		testenv.Must(t, err)
		for _, head := range []*blob.Ref{bare, wrapped} {
			err := readAll(t, blobs, job.Chain{Head: head})
			if err != nil && !errors.Is(err, blob.ErrDamaged) && !errors.Is(err, blob.ErrUnreachable) {
				t.Errorf("got %v, which callers cannot classify", err)
			}
		}
	})
}

// readAll reads a stored tree in each way. It leaves out holes, since a damaged index may claim any number of them.
func readAll(t *testing.T, blobs blob.Store, chain job.Chain) error {
	layers := Layers{Chain: chain}
	read := func(file *File) error {
		content := file.OpenData()
		defer content.Close()
		_, err := io.Copy(io.Discard, content)
		return err
	}
	if _, err := Find(t.Context(), blobs, layers, "dir/file"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(List(t.Context(), blobs, layers, "", read), Walk(t.Context(), blobs, layers, read))
}

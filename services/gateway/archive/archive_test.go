package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
)

type files = map[string]string

// store saves files on top of bases, after prepare has added to their folder.
func store(t *testing.T, blobs blob.Store, owner string, bases []job.Mount, contents files, prepare func(dir string)) job.Chain {
	anchor := t.TempDir()
	for name, content := range contents {
		testenv.Write(t, filepath.Join(anchor, "tree", name), content)
	}
	if prepare != nil {
		prepare(filepath.Join(anchor, "tree"))
	}
	tree := snapshot.Tree{Blobs: blobs, Owner: owner, Anchor: anchor, Dir: "tree"}
	saved, err := tree.Save(t.Context(), snapshot.Layers{Bases: bases})
	testenv.Must(t, err)
	return saved.Chain
}

func write(t *testing.T, blobs blob.Store, checkpoint job.Checkpoint) (*bytes.Buffer, error) {
	opened, err := Open(t.Context(), blobs, checkpoint)
	testenv.Must(t, err)
	var out bytes.Buffer
	return &out, opened.Write(t.Context(), &out)
}

// unpack returns all but the folders, and the size of the tar file. A link's content is an arrow and its target.
func unpack(compressed io.Reader) (files, int, error) {
	plain, err := gzip.NewReader(compressed)
	if err != nil {
		return nil, 0, err
	}
	whole, err := io.ReadAll(plain)
	if err != nil {
		return nil, 0, err
	}
	found := files{}
	archive := tar.NewReader(bytes.NewReader(whole))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return found, len(whole), nil
		}
		if err != nil {
			return nil, 0, err
		}
		content, err := io.ReadAll(archive)
		if err != nil {
			return nil, 0, err
		}
		if header.Linkname != "" {
			content = []byte("-> " + header.Linkname)
		}
		if header.Typeflag != tar.TypeDir {
			found[header.Name] = string(content)
		}
	}
}

func export(t *testing.T, blobs blob.Store, checkpoint job.Checkpoint) (files, int) {
	t.Helper()
	compressed, err := write(t, blobs, checkpoint)
	testenv.Must(t, err)
	found, size, err := unpack(compressed)
	testenv.Must(t, err)
	return found, size
}

func TestRepositoriesAreMadeWholeWithoutTheirHistory(t *testing.T) {
	blobs := blobtest.NewMemory()
	const history = "/data/history/7/history/app"
	bases := []job.Mount{{Path: "app", Base: job.Base{
		Repo:    "https://example.com/app",
		Files:   store(t, blobs, "base", nil, files{"main.go": "from the base"}, nil),
		Objects: store(t, blobs, "base", nil, files{".git/objects/pack/base.pack": "base", "lib/.git/objects/pack/lib.pack": "lib"}, nil),
	}}}
	outside := t.TempDir()
	checkpoint := job.Checkpoint{Bases: bases, LeftOut: []string{"app/node_modules"}, Unsaved: true}
	checkpoint.Files = store(t, blobs, "own", bases, files{
		"app/main.go": "from the base",
		"app/testdata/x.git/objects/info/alternates":   "a fixture",
		"app/.git/objects/info/alternates":             history + "/.git/objects\n",
		"app/.git/objects/info/commit-graph":           "names history",
		"app/.git/packed-refs":                         "names history",
		"app/.git/refs/tags/old":                       "names history",
		"app/.git/logs/HEAD":                           "names history",
		"app/.git/logs/refs/stash":                     "stash",
		"app/.git/refs/heads/main":                     "own",
		"app/.git/standalone/packed-refs":              "whole refs",
		"app/.git/standalone/shallow":                  "shallow",
		"app/.git/standalone/config":                   "not ours",
		"app/.git/standalone/objects/pack/own.pack":    "borrowed",
		"copy/.git/objects/info/alternates":            history + "/.git/objects\n",
		"copy/.git/packed-refs":                        "as it is",
		"moved/.git/objects/info/alternates":           `"` + history + `/lib/.git/objects"` + "\n",
		"app/.git/modules/a/b/objects/info/alternates": history + "/lib/.git/objects\n",
		"app/.git/modules/a/b/standalone/packed-refs":  "absorbed refs",
		"moved/.git/standalone/packed-refs":            "lib's refs",
	}, func(dir string) { testenv.Must(t, os.Symlink(outside, filepath.Join(dir, "app/.git/objects/pack"))) })

	got, _ := export(t, blobs, checkpoint)
	notice := got[noticeFile]
	for _, want := range []string{"out of date", "git fetch --unshallow", `"workspace/copy/.git"`, `"workspace/app/node_modules"`} {
		if !strings.Contains(notice, want) {
			t.Errorf("the notice lacks %s:\n%s", want, notice)
		}
	}
	want := files{
		noticeFile:              notice,
		"workspace/app/main.go": "from the base",
		"workspace/app/testdata/x.git/objects/info/alternates": "a fixture",
		"workspace/app/.git/logs/refs/stash":                   "stash",
		"workspace/app/.git/refs/heads/main":                   "own",
		"workspace/app/.git/packed-refs":                       "whole refs",
		"workspace/app/.git/shallow":                           "shallow",
		"workspace/app/.git/objects/pack/own.pack":             "borrowed",
		"workspace/app/.git/objects/pack/base.pack":            "base",
		"workspace/copy/.git/objects/pack/base.pack":           "-> workspace/app/.git/objects/pack/base.pack",
		"workspace/copy/.git/packed-refs":                      "as it is",
		"workspace/moved/.git/packed-refs":                     "lib's refs",
		"workspace/moved/.git/objects/pack/lib.pack":           "-> workspace/app/.git/modules/a/b/objects/pack/lib.pack",
		"workspace/app/.git/modules/a/b/objects/pack/lib.pack": "lib",
		"workspace/app/.git/modules/a/b/packed-refs":           "absorbed refs",
	}
	if differs := cmp.Diff(want, got); differs != "" {
		t.Errorf("the export differs (-want +got):\n%s", differs)
	}
}

func TestHardLinksAndHolesDoNotGrow(t *testing.T) {
	blobs := blobtest.NewMemory()
	const size = 4 << 20
	sparseName := disguisedPrefix + "name-한글"
	chain := store(t, blobs, "own", nil, files{"a": strings.Repeat("x", 100_000), sparseName: "start", "z": "last"}, func(dir string) {
		testenv.Must(t, os.Link(filepath.Join(dir, "a"), filepath.Join(dir, "b")))
		testenv.Must(t, os.Truncate(filepath.Join(dir, sparseName), size))
	})
	got, tarSize := export(t, blobs, job.Checkpoint{Files: chain})
	if got["workspace/"+sparseName] != "start"+strings.Repeat("\x00", size-len("start")) || got["workspace/z"] != "last" {
		t.Error("the sparse file, or the one after it, differs")
	}
	if got["workspace/b"] != "-> workspace/a" || len(got) != 4 || tarSize > 200_000 {
		t.Errorf("the archive has %d files in %d bytes, and b is %.20q", len(got), tarSize, got["workspace/b"])
	}
}

func TestAHardLinkInABaseDoesNotFollowALaterFileOfItsName(t *testing.T) {
	blobs := blobtest.NewMemory()
	link := func(dir, name string) { testenv.Must(t, os.Link(filepath.Join(dir, "a"), filepath.Join(dir, name))) }
	base := store(t, blobs, "base", nil, files{"a": "old"}, func(dir string) { link(dir, "b") })
	bases := []job.Mount{{Base: job.Base{Files: base}}}

	// In this checkout of the base, the two names are separate files, so changing one leaves the other as it is stored.
	tree := snapshot.Tree{Blobs: blobs, Owner: "own", Anchor: t.TempDir(), Dir: "tree"}
	dir := filepath.Join(tree.Anchor, tree.Dir)
	testenv.Write(t, filepath.Join(dir, "a"), "old")
	testenv.Write(t, filepath.Join(dir, "b"), "old")
	testenv.Must(t, tree.MarkPristine(t.Context()))
	testenv.Write(t, filepath.Join(dir, "a"), "changed")
	link(dir, "c")
	saved, err := tree.Save(t.Context(), snapshot.Layers{Bases: bases})
	testenv.Must(t, err)

	got, _ := export(t, blobs, job.Checkpoint{Bases: bases, Files: saved.Chain})
	delete(got, noticeFile)
	want := files{"workspace/a": "changed", "workspace/b": "old", "workspace/c": "-> workspace/a"}
	if differs := cmp.Diff(want, got); differs != "" {
		t.Errorf("the export differs (-want +got):\n%s", differs)
	}
}

func TestAnArchiveThatBreaksOffDoesNotLookWhole(t *testing.T) {
	blobs := blobtest.NewMemory()
	checkpoint := job.Checkpoint{
		Files:      store(t, blobs, "own", nil, files{"a": "text"}, nil),
		Transcript: store(t, blobs, "lost", nil, files{"b": "text"}, nil),
	}
	testenv.Must(t, blobs.Delete(t.Context(), "lost"))
	compressed, err := write(t, blobs, checkpoint)
	if _, _, unpackErr := unpack(compressed); !errors.Is(err, blob.ErrDamaged) || unpackErr == nil {
		t.Errorf("writing gave %v, and unpacking %v", err, unpackErr)
	}
}

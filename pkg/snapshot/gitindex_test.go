package snapshot

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

// newRepository returns a checkout with the files a, b and dir/c. Its commit also has that many files that are not on disk.
func newRepository(t *testing.T, absentFiles int, initArgs ...string) *Tree {
	checkout := newTree(t, newCountingStore(), "base")
	git(t, checkout, append([]string{"init", "-q", "-b", "main", "--template="}, initArgs...)...)
	applyEdits(t, checkout, edit{"a", 0o644, "a\n"}, edit{"b", 0o644, "b\n"}, edit{"dir/c", 0o644, "c\n"})
	git(t, checkout, "add", "-A")
	addAbsentFiles(t, checkout, absentFiles)
	git(t, checkout, "commit", "-qm", "first")
	git(t, checkout, "repack", "-qd")
	return checkout
}

func addAbsentFiles(t *testing.T, checkout *Tree, count int) {
	if count == 0 {
		return
	}
	object := git(t, checkout, "rev-parse", ":a")
	var entries strings.Builder
	for i := range count {
		fmt.Fprintf(&entries, "100644 %s\tabsent/%d/%x\n", object, i/100, noise(i%100, 20)+fmt.Sprint(i))
	}
	list := filepath.Join(t.TempDir(), "entries")
	testenv.Write(t, list, entries.String())
	git(t, checkout, "-c", "alias.fill=!git update-index --index-info <"+list, "fill")
}

func git(t *testing.T, tree *Tree, args ...string) string {
	t.Helper()
	return testenv.Git(t, tree.Anchor, args...)
}

// gitState returns what the index says, before anything has refreshed it.
func gitState(t *testing.T, tree *Tree) string {
	t.Helper()
	return git(t, tree, "ls-files", "--stage", "-v", "--resolve-undo") + git(t, tree, "--no-optional-locks", "status", "--porcelain")
}

// exported writes a stored tree to a folder as a gateway reads it.
func exported(t *testing.T, tree *Tree, layers Layers) *Tree {
	export := newTree(t, nil, "")
	testenv.Must(t, Walk(t.Context(), tree.Blobs, layers, func(file *File) error {
		if file.Mode.IsDir() {
			return os.Mkdir(filepath.Join(export.Anchor, file.Path), 0o755)
		}
		return os.WriteFile(filepath.Join(export.Anchor, file.Path), contentOf(t, file), file.Mode)
	}))
	return export
}

func TestWhatAnIndexSaysSurvives(t *testing.T) {
	const conflict = "git checkout -qb other && echo x >a && git commit -qam x && " +
		"git checkout -q main && echo y >a && git commit -qam y && ! git merge other"
	for name, script := range map[string]string{
		"staged and then changed": "echo 2 >a && git add a && echo 3 >a && git rm -q b",
		"staged and then undone":  "echo 2 >a && git add a && echo a >a",
		"changed in place":        "touch -r a .git/time && echo 2 >a && touch -r .git/time a && git add dir",
		"conflict":                conflict,
		"resolved conflict":       conflict + " && git add a",
		"flags":                   "echo >new && git add -N new && git update-index --skip-worktree a --assume-unchanged b",
		"version 4":               "git update-index --index-version 4 && git mv a dir/cc",
		"caches":                  "git update-index --untracked-cache && git -c index.threads=2 mv a z && git status",
		"split":                   "git update-index --split-index && echo 2 >a && git add a",
		"sparse":                  "git sparse-checkout set --cone --sparse-index other",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			format := "sha1"
			if name == "version 4" || name == "staged and then changed" {
				format = "sha256"
			}
			checkout := newRepository(t, 0, "--object-format="+format)
			layers := mountAtTop(t, checkout)
			tree := copyOf(t, checkout)
			git(t, tree, "-c", "alias.work=!"+script, "work")
			saveOn(t, tree, &layers)
			prepared := copyOf(t, checkout)
			apply(t, prepared, layers)

			want := gitState(t, tree)
			ways := map[string]*Tree{"Apply": prepared, "Restore": restoredFrom(t, tree.Blobs, layers), "Walk": exported(t, tree, layers)}
			for way, got := range ways {
				if got := gitState(t, got); got != want {
					t.Errorf("after %s, git says\n%s\nwant\n%s", way, got, want)
				}
			}
		})
	}
}

func TestARestoredIndexLetsGitPassOverUntouchedFilesOnly(t *testing.T) {
	checkout := newRepository(t, 0)
	layers := mountAtTop(t, checkout)
	tree := copyOf(t, checkout)
	applyEdits(t, tree, edit{"a", 0o644, "2\n"}, edit{"b", 0o644, "2\n"})
	git(t, tree, "add", "b")
	saveOn(t, tree, &layers)
	prepared := copyOf(t, checkout)
	apply(t, prepared, layers)

	for _, got := range []*Tree{prepared, restoredFrom(t, tree.Blobs, layers)} {
		// diff-files goes by the stat data alone.
		if unsure := git(t, got, "diff-files", "--name-only"); unsure != "a\nb" {
			t.Errorf("git has to read %q, want a and b", unsure)
		}
	}
}

func TestALargeIndexIsStoredAsItsDifferenceAlsoOnALaterBase(t *testing.T) {
	checkout := newRepository(t, 5000)
	earlier := mountAtTop(t, checkout).Bases[0].Base.Files
	for commit := range 2 {
		applyEdits(t, checkout, edit{"b", 0o644, strings.Repeat("b", commit)})
		git(t, checkout, "commit", "-qm", "later", "b")
		saved, err := checkout.SaveBase(t.Context(), earlier)
		if err != nil || saved.Bytes > 1500 {
			t.Fatalf("a later base gave %+v, %v", saved, err)
		}
		earlier = saved.Chain
	}
	layers := Layers{Bases: []job.Mount{{Base: job.Base{Files: earlier}}}}
	tree := copyOf(t, checkout)
	saveOn(t, tree, &layers)

	git(t, tree, "status")
	if stored := saveOn(t, tree, &layers); stored != 0 {
		t.Errorf("new stat data took %d bytes", stored)
	}
	applyEdits(t, tree, edit{"a", 0o644, "longer\n"})
	git(t, tree, "add", "a")
	if stored := saveOn(t, tree, &layers); stored > 1500 {
		t.Errorf("one staged file took %d bytes", stored)
	}

	prepared := copyOf(t, checkout)
	want := gitState(t, tree)
	if got := gitState(t, exported(t, tree, layers)); got != want {
		t.Error("the exported index differs")
	}
	testenv.Must(t, tree.Blobs.Delete(t.Context(), "base")) // The checkout has the base's index.
	apply(t, prepared, layers)
	if got := gitState(t, prepared); got != want {
		t.Error("the restored index differs")
	}
}

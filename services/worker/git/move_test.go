package git

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
)

func TestAMoveGivesWhatAFreshCheckoutDoes(t *testing.T) {
	t.Parallel()
	f := newGitServer(t)
	f.commit(".gitattributes", "*.bat eol=crlf\n", ".gitignore", "out\n", "edited", "1", "run.bat", "a\n", "old/deleted", "1", "kept", "1")
	f.git("branch", "gone")
	checkout := f.checkOut("")
	work := checkout.place.Work
	testenv.Write(t, work+"/out/built", "output")
	testenv.Must(t, os.Chtimes(work+"/edited", time.Time{}, time.Unix(1, 0)))

	f.git("rm", "-rq", "old")
	f.git("branch", "-D", "gone")
	testenv.Must(t, os.Symlink("kept", f.dir+"/link"))
	f.commit("edited", "2", "run.bat", "b\n", "new/added", "3")
	f.git("branch", "side")
	for _, step := range []struct {
		name string
		want []string
	}{
		{"", []string{
			".git/index", ".git/packed-refs", ".git/refs/heads/main", "edited", "link", "new", "new/added", "old", "old/deleted", "run.bat",
		}},
		{"side", []string{".git/HEAD", ".git/config", ".git/refs/heads/main", ".git/refs/heads/side"}},
		{"side", nil},
	} {
		moved, changed, err := f.move(checkout, step.name)
		testenv.Must(t, err)
		checkout = moved
		wantSame(t, "the changed paths", changed, step.want)
		fresh := f.checkOut(step.name)
		wantSame(t, "the key", moved.Key, fresh.Key)
		testenv.Write(t, fresh.place.Work+"/out/built", "output")
		wantSame(t, "the files", filesIn(t, work), filesIn(t, fresh.place.Work))
		for _, command := range [][]string{{"show-ref", "--head"}, {"status", "-sb"}, {"config", "--list", "--local"}, {"fsck"}} {
			wantSame(t, command[0], testenv.Git(t, work, command...), testenv.Git(t, fresh.place.Work, command...))
		}
	}
}

func TestAMoveObeysNothingThatTheSetUpConfigured(t *testing.T) {
	t.Parallel()
	f := newGitServer(t)
	f.commit("a", "1\n")
	checkout := f.checkOut("")
	work := checkout.place.Work
	marker := testenv.Dir(t) + "/ran"
	testenv.Must(t, os.MkdirAll(work+"/.git/hooks", 0o755))
	testenv.Must(t, os.WriteFile(work+"/.git/hooks/post-index-change", []byte("#!/bin/sh\ntouch "+marker), 0o755))
	testenv.Write(t, work+"/.git/info/attributes", "* filter=own eol=crlf")
	testenv.Git(t, work, "config", "filter.own.smudge", "touch "+marker)
	f.commit("a", "2\n")
	_, _, err := f.move(checkout, "")
	testenv.Must(t, err)
	wantSame(t, "the file", strings.HasSuffix(filesIn(t, work)["/a"], "2\n"), true)
	if _, err := os.Stat(marker); err == nil {
		t.Error("a command of the set-up's was run")
	}
}

func TestSlowAMoveFailsOnWhatIsNotPlain(t *testing.T) {
	t.Parallel()
	f := newGitServer(t)
	first := f.commit("dir/a", "1", ".gitignore", "*.out\n", ".gitattributes", "*.bin filter=lfs\n")
	outside := testenv.Dir(t)
	testenv.Write(t, outside+"/a", "1")
	write := func(name string) func(work string) {
		return func(work string) { testenv.Write(t, work+"/"+name, "set-up") }
	}
	link := func(name string) func(work string) {
		return func(work string) {
			testenv.Must(t, os.RemoveAll(work+"/"+name))
			testenv.Must(t, os.Symlink(outside, work+"/"+name))
		}
	}
	for _, c := range []struct {
		setUp         func(work string)
		changed, want string
	}{
		{write("other"), ".gitattributes", "fresh checkout"},
		{write("other"), ".gitmodules", "fresh checkout"},
		{write("other"), "new.bin", "lfs"},
		{write("dir/a"), "dir/a", "dir/a"},
		{write("x.out"), "x.out", "in the way"},
		{write("dir/.gitattributes"), "dir/a", ".gitattributes"},
		{write(".git/HEAD"), "dir/a", ".git/HEAD has changed"},
		{link("dir"), "dir/a", "not a folder"},
		{link(".git/refs"), "dir/a", "has changed"},
	} {
		f.git("reset", "-q", "--hard", first)
		checkout := f.checkOut("")
		c.setUp(checkout.place.Work)
		f.commit(c.changed, "# changed")
		_, _, err := f.move(checkout, "")
		wantFailure(t, err, c.want)
	}
	wantSame(t, "what lies outside", len(filesIn(t, outside)) == 2 && strings.HasSuffix(filesIn(t, outside)["/a"], "1"), true)
}

func TestFilesArePutBackAsTheyWereCheckedOut(t *testing.T) {
	t.Parallel()
	f := newGitServer(t)
	testenv.Commit(t, filepath.Dir(f.dir)+"/lib", map[string]string{"lib.txt": "lib"})
	f.commit(".gitattributes", "*.bat eol=crlf\n", "dir/run.bat", "a\n", "library", "1")
	f.git("submodule", "add", "../lib")
	f.commit()
	checkout := f.checkOut("")
	work := checkout.place.Work
	want := filesIn(t, work)
	for _, name := range []string{".gitattributes", "dir", "lib/lib.txt", "library"} {
		testenv.Must(t, os.RemoveAll(work+"/"+name))
	}
	f.goAway()
	putBack := func(paths ...string) error { return f.remotes.PutBack(t.Context(), checkout, checkout.place, paths) }
	testenv.Must(t, putBack("dir/run.bat", ".gitattributes", "lib/lib.txt", "library"))
	wantSame(t, "the files", filesIn(t, work), want)

	outside := testenv.Dir(t)
	for _, file := range []string{"dir/run.bat", "lib/lib.txt"} {
		folder := filepath.Join(work, filepath.Dir(file))
		testenv.Must(t, os.RemoveAll(folder))
		testenv.Must(t, os.Symlink(outside, folder))
		wantFailure(t, putBack(file), filepath.Dir(file))
	}
	wantSame(t, "what lies outside", len(filesIn(t, outside)), 1)
}

package apply

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

// The tests of package workspace apply whole change sets. These are for what no change set from git can reach.

func TestNoSpellingOfAGitFolderIsWritten(t *testing.T) {
	f := &files{top: "/app", prefix: "web/", gitDirs: []string{"/app/web/.bare"}}
	for _, name := range []string{
		"web/.git", "web/.GIT/config", "web/lib/.Git/hooks/pre-commit", "web/.g\u200cit/config", "web/.git. /config", "web/GIT~1/config",
		"web/.git::$INDEX_ALLOCATION/config", `web/a\.git\config`, "web/.bare/config", "web/../a", "web//a", "api/a", "/web/a",
	} {
		if f.checkPath(name) == nil {
			t.Errorf("%q is accepted", name)
		}
	}
	for _, name := range []string{"web/.gitignore", "web/.github/ci.yml", "web/a.git", "web/git"} {
		testenv.Must(t, f.checkPath(name))
	}
}

func TestAWriteMeanwhileTakesAllEditsBack(t *testing.T) {
	for name, meanwhile := range map[string]string{
		"an edit": `echo user >>z/last`,
		"a link":  `mv z .git; ln -s .git z`,
	} {
		t.Run(name, func(t *testing.T) {
			dir := testenv.Dir(t)
			shell := func(script string) string {
				output, err := exec.Command("sh", "-ec", "cd "+dir+"; "+script).CombinedOutput()
				testenv.Must(t, err)
				return string(output)
			}
			shell(`mkdir z staging; echo old | tee deleted edited z/last; for i in 1 2 3; do echo new >staging/new-$i; done`)
			root, err := os.OpenRoot(dir)
			testenv.Must(t, err)
			defer root.Close()
			w := &writer{files: &files{root: root, listings: map[string][]string{}}, staging: "staging"}
			for _, path := range []string{"deleted", "edited", "new/deep/file", "z/last"} {
				present, err := w.find(path)
				testenv.Must(t, err)
				w.edits = append(w.edits, edit{path: path, present: present, result: diff.Version{Mode: 0o100644}})
			}
			w.edits[0].result = diff.Version{}
			const list = `find . -name staging -prune -o -print -type f -exec cat {} +`
			want := shell(meanwhile + "; " + list + " | sort")

			if conflict, ok := errors.AsType[*ConflictError](w.commit()); !ok || conflict.Paths[0] != "z/last" {
				t.Errorf("the conflict is %v", conflict)
			}
			if got := shell(`test ! -e staging; ` + list + " | sort"); got != want {
				t.Errorf("the folder has:\n%s\nwant:\n%s", got, want)
			}
		})
	}
}

func TestAnApplyWaitsForAnotherInTheSameFilesWhateverItsDataFolder(t *testing.T) {
	root := testenv.Dir(t)
	for _, dir := range []string{"app/web", "other"} {
		testenv.Must(t, os.MkdirAll(filepath.Join(root, dir), 0o755))
	}
	tryLock := func(dir string) error {
		ctx, cancel := context.WithTimeout(t.Context(), 5*lockRetry)
		defer cancel()
		unlock, err := Lock(ctx, filepath.Join(root, dir), filepath.Join(root, "second.lock"))
		if err == nil {
			unlock()
		}
		return err
	}
	unlock, err := Lock(t.Context(), root+"/app", root+"/first.lock")
	testenv.Must(t, err)
	for _, dir := range []string{".", "app", "app/web"} {
		if err := tryLock(dir); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("locking %s gave %v", dir, err)
		}
	}
	testenv.Eventually(t, time.Minute, "another folder is locked", func() bool { return tryLock("other") == nil })
	unlock()
	testenv.Eventually(t, time.Minute, "the folder is free", func() bool { return tryLock("app") == nil })
}

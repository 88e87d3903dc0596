package changes

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/services/worker/git/shadow"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob/blobtest"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/workertest"
)

// workspace is a private workspace with a tracker, whose git notes each command that it runs.
type workspace struct {
	t *testing.T
	*Tracker
	dir, home, log string
}

// newWorkspace makes a repository with these files in each of the folders.
func newWorkspace(t *testing.T, files map[string]string, folders ...string) *workspace {
	t.Parallel()
	root := testenv.Dir(t)
	w := &workspace{t: t, dir: root + "/work", home: root + "/home", log: root + "/log"}
	where := shadow.Location{
		Dir:      w.dir,
		Within:   w.dir,
		State:    root + "/shadow",
		Private:  true,
		LeaveOut: []string{"node_modules"},
		HomeEnv:  map[string]string{"HOME": w.home},
	}
	for _, folder := range folders {
		commit := testenv.Commit(t, filepath.Join(w.dir, folder), files)
		where.Mounts = append(where.Mounts, job.Mount{Path: folder, Base: job.Base{Commit: commit}})
	}
	settings := workertest.Settings(t, nil)
	testenv.Write(t, root+"/git", fmt.Sprintf("#!/bin/sh\necho \"$*\" >>%s\nPATH='%s' exec git \"$@\"\n", w.log, os.Getenv("PATH")))
	testenv.Must(t, os.Chmod(root+"/git", 0o700))
	settings.Env["PATH"] = root
	view, err := shadow.New(settings, where)
	testenv.Must(t, err)
	w.Tracker = &Tracker{Shadow: view, Blobs: blobtest.NewMemory(), Owner: "owner", Private: true}
	w.BeginAtBase()
	return w
}

// turn writes the files, tells the scan of just those, and checks which paths the turn and the conversation have changed.
func (w *workspace) turn(files map[string]string, wantTurn, wantTotal string) *diff.Set {
	w.t.Helper()
	var touched []string
	for name, content := range files {
		testenv.Write(w.t, filepath.Join(w.dir, name), content)
		touched = append(touched, name)
	}
	testenv.Write(w.t, w.log, "")
	scan := w.Shadow.Scan()
	scan.Expect(touched)
	set, err := w.Record(w.t.Context(), Options{MaxBytes: 1 << 20}, scan)
	testenv.Must(w.t, err)
	if got := diff.Paths(set.Turn); !slices.Equal(got, strings.Fields(wantTurn)) {
		w.t.Errorf("the turn changed %q, want %s", got, wantTurn)
	}
	if got := diff.Paths(set.Total); !slices.Equal(got, strings.Fields(wantTotal)) {
		w.t.Errorf("the conversation changed %q, want %s", got, wantTotal)
	}
	return set
}

func (w *workspace) commands() []string {
	log, err := os.ReadFile(w.log)
	testenv.Must(w.t, err)
	return strings.Split(strings.TrimSpace(string(log)), "\n")
}

func TestATurnThatChangedOneFileWalksNothing(t *testing.T) {
	w := newWorkspace(t, map[string]string{"a": "1", "sub/b": "1"}, "")
	testenv.Must(t, w.Shadow.Warm(t.Context()))
	w.turn(map[string]string{"sub/b": "2", ".git/ORIG_HEAD": ""}, "sub/b", "sub/b")
	commands := w.commands()
	walks := func(command string) bool {
		return strings.Contains(command, "-files ") && !strings.HasSuffix(command, "-- sub/b")
	}
	if len(commands) > 7 || slices.ContainsFunc(commands, walks) {
		t.Errorf("git ran:\n%s", strings.Join(commands, "\n"))
	}
}

func TestAChangeOfTheRulesCountsForFilesThatWereNotTouched(t *testing.T) {
	w := newWorkspace(t, map[string]string{"a": "1"}, "")
	const all = "a kept x.log y.tmp z.bak"
	w.turn(map[string]string{"a": "2", "x.log": "", "y.tmp": "", "z.bak": "", "kept": ""}, all, all)
	w.turn(map[string]string{".gitignore": "*.log"}, ".gitignore x.log", ".gitignore a kept y.tmp z.bak")
	w.turn(map[string]string{".gitignore": ""}, ".gitignore x.log", ".gitignore a kept x.log y.tmp z.bak")

	testenv.Write(t, w.home+"/.config/git/ignore", "*.tmp")
	w.turn(nil, "y.tmp", ".gitignore a kept x.log z.bak")
	testenv.Write(t, w.home+"/.gitconfig", "[core]\nexcludesFile = ~/ignored")
	w.turn(nil, "y.tmp", ".gitignore a kept x.log y.tmp z.bak")
	testenv.Write(t, w.home+"/ignored", "*.bak")
	w.turn(nil, "z.bak", ".gitignore a kept x.log y.tmp")
}

func TestRepositoriesSideBySideAreOneTreeAndOnlyTheTouchedOnesAreRead(t *testing.T) {
	w := newWorkspace(t, map[string]string{"a": "1\n"}, "app", "libs/one", "libs/two")
	w.turn(map[string]string{"libs/one/a": "2\n", "libs/notes": "", "node_modules/x": ""}, "libs/notes libs/one/a", "libs/notes libs/one/a")
	set := w.turn(map[string]string{"libs/one/a": "3\n"}, "libs/one/a", "libs/notes libs/one/a")
	if listings := strings.Count(strings.Join(w.commands(), "\n"), "diff-files"); listings != 1 {
		t.Errorf("git listed %d work trees", listings)
	}
	patch, err := set.NewReader(t.Context(), w.Blobs).Read(set.Total[1].Patch)
	if !strings.HasSuffix(string(patch), "+++ b/libs/one/a\n@@ -1 +1 @@\n-1\n+3\n") {
		t.Errorf("the total's patch is %q, with the error %v", patch, err)
	}
}

func TestFilesThatTheIndexHasNoTimesForAreNotTakenForNew(t *testing.T) {
	files := map[string]string{}
	for i := range 20 {
		files[fmt.Sprint("unchanged", i)] = "1"
	}
	w := newWorkspace(t, files, "")
	testenv.Git(t, w.dir, "read-tree", "HEAD")
	w.turn(map[string]string{"new": "1"}, "new", "new")
	if commands := strings.Join(w.commands(), "\n"); !strings.Contains(commands, "--refresh") {
		t.Errorf("git ran:\n%s", commands)
	}
}

func TestOnlyWhatGitIgnoresMayBeLeftOutOfASave(t *testing.T) {
	w := newWorkspace(t, map[string]string{".gitignore": "build\n*.log", "build/kept": "", "old.log": ""}, "node_modules/app")
	const app = "node_modules/app/"
	want := map[string]bool{
		"node_modules": true, "notes/node_modules": false, "notes/a": true, "notes": true, "skipped": false,
		app + "build": true, app + "build/out": false, app + "old.log": true, app + "new.log": false,
		app + "node_modules": true, app + "node_modules/x": true, app + "sub/build": false, app + "nested": true, app + ".git/HEAD": true,
	}
	testenv.Commit(t, filepath.Join(w.dir, app, "nested"), map[string]string{"a": ""})
	for _, name := range []string{"notes/a", "notes/node_modules/x", "skipped/a", app + "build/out/x", app + "new.log"} {
		testenv.Write(t, filepath.Join(w.dir, name), "")
	}
	testenv.Write(t, w.dir+"/.gitignore", "skipped")
	testenv.Write(t, filepath.Join(w.dir, app, "node_modules/x"), "")
	testenv.Write(t, filepath.Join(w.dir, app, "sub/build/x"), "")
	// The first questions of a scan are put to git in another way than the later ones.
	scan := w.Shadow.Scan()
	for range 3 {
		for name, isTracked := range want {
			if scan.Tracks(t.Context(), name) != isTracked {
				t.Errorf("a long scan is wrong about %s", name)
			}
		}
	}
	for name, isTracked := range want {
		if w.Shadow.Scan().Tracks(t.Context(), name) != isTracked {
			t.Errorf("a new scan is wrong about %s", name)
		}
	}
}

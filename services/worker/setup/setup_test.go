package setup

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

// fixture is a cache, and a repository whose set-up is a shell script.
type fixture struct {
	t     *testing.T
	cache *Cache
	repo  config.Repo
	files map[string]string
	runs  atomic.Int32
}

func newFixture(t *testing.T, script string, inputs ...string) *fixture {
	t.Parallel()
	return &fixture{
		t:     t,
		cache: OpenCache(testenv.Dir(t), 1<<20),
		repo:  config.Repo{Setup: script, SetupInputs: inputs},
		files: map[string]string{"lock": "1", "src/main": "main", "old": "old", gitConfigFile: "[core]\n"},
	}
}

// target checks the files out as they are now, as a default branch.
func (f *fixture) target() Target {
	name := job.NewToken()
	dir := filepath.Join(testenv.Dir(f.t), name)
	files := maps.Clone(f.files)
	target := Target{Work: dir + "/work", Home: dir + "/home", Name: name, Repo: f.repo, Content: fmt.Sprint(files), MaySeal: true}
	testenv.Must(f.t, os.MkdirAll(target.Home, 0o700))
	for name, content := range files {
		testenv.Write(f.t, filepath.Join(target.Work, name), content)
	}
	delete(files, gitConfigFile)
	target.List = func(context.Context) (_, _ map[string]string, _ error) { return files, nil, nil }
	target.Run = func(ctx context.Context) error {
		f.runs.Add(1)
		cmd := exec.CommandContext(ctx, "sh", "-ec", f.repo.Setup)
		cmd.Dir = target.Work
		cmd.Env = []string{"HOME=" + target.Home, "PATH=" + os.Getenv("PATH")}
		return cmd.Run()
	}
	return target
}

// setUp sets a target up, and checks how often the command has run by then.
func (f *fixture) setUp(target Target, wantRuns int32) (Target, Output) {
	f.t.Helper()
	output, err := f.cache.SetUp(f.t.Context(), target)
	testenv.Must(f.t, err)
	if f.runs.Load() != wantRuns {
		f.t.Fatalf("the command has run %d times, want %d", f.runs.Load(), wantRuns)
	}
	return target, output
}

// want checks the content of a file, which is "" if it is missing.
func (f *fixture) want(path, content string) {
	f.t.Helper()
	got, _ := os.ReadFile(path)
	if strings.TrimSpace(string(got)) != content {
		f.t.Errorf("%s holds %q, want %q", path, got, content)
	}
}

func TestACopyHasAllThatTheCommandDidAndNothingThatCameLater(t *testing.T) {
	f := newFixture(t, `mkdir -p deps/a ~/go/mod; echo dep > deps/a/file; ln -s a/file deps/link; echo made > src/made
		echo edit >> src/main
		rm old; echo hooks >> .git/config; echo mod > ~/go/mod/file; chmod -R a-w ~/go/mod; mkdir ~/.npm; pwd > ~/.npm/debug.log`)
	first, _ := f.setUp(f.target(), 1)
	testenv.Write(t, first.Work+"/deps/a/file", "the agent's")
	testenv.Write(t, first.Home+"/secret", "the agent's")

	f.cache = OpenCache(f.cache.dir, 1<<20) // A seal outlasts its process.
	second, _ := f.setUp(f.target(), 1)
	for name, content := range map[string]string{
		"deps/link": "dep", "src/made": "made", "src/main": "mainedit", "old": "", gitConfigFile: "[core]\nhooks",
		"../home/go/mod/file": "mod", "../home/secret": "", "../home/.npm/debug.log": "",
	} {
		f.want(filepath.Join(second.Work, name), content)
	}
}

func TestWithoutInputsTheCommandRunsForEachCommit(t *testing.T) {
	f := newFixture(t, "cp src/main built")
	_, output := f.setUp(f.target(), 1)
	f.files["src/main"] = "new"
	next, _ := f.setUp(f.target(), 2)
	f.want(next.Work+"/built", "new")
	if !output.IsOutdatedBy(next.Content, []string{"src/main"}, f.repo) {
		t.Error("a catch-up would keep the old output")
	}
}

func TestWithInputsTheCommandRunsWhenTheyOrWhatItTouchesChange(t *testing.T) {
	f := newFixture(t, "mkdir -p deps; cp lock deps/; echo edit >> old", "lock")
	runs := int32(1)
	_, output := f.setUp(f.target(), runs)
	for _, change := range []struct {
		name      string
		runsAgain bool
	}{{"src/main", false}, {"lock", true}, {"old", true}, {"deps/tracked", true}} {
		f.files[change.name] = "changed"
		if change.runsAgain {
			runs++
		}
		next, _ := f.setUp(f.target(), runs)
		f.want(next.Work+"/deps/lock", f.files["lock"])
		f.want(next.Work+"/old", f.files["old"]+"edit")
		if output.IsOutdatedBy(next.Content, []string{change.name, ".git/index"}, f.repo) != change.runsAgain {
			t.Errorf("a catch-up and a new checkout disagree on %s", change.name)
		}
	}
	if len(f.cache.Entries()) != maxSealsOfRecipe {
		t.Errorf("%d seals are kept", len(f.cache.Entries()))
	}
	upgraded := f.target()
	upgraded.Tools = "a new Node"
	f.setUp(upgraded, runs+1)
}

func TestOutputThatWorksOnlyInPlaceIsMadeAgainFromTheCaches(t *testing.T) {
	const caching = "; mkdir ~/installed; mkdir -p ~/.cache/pip/http; echo run >> ~/.cache/pip/http/runs"
	for name, script := range map[string]string{
		"a path in a file":  "mkdir .venv; pwd > .venv/python",
		"a path in a link":  "ln -s $PWD/src link",
		"a path in a cache": "mkdir -p ~/.cache/poetry; mkdir ~/.cache/poetry/envs; pwd > ~/.cache/poetry/envs/python",
		"a change of git's": "echo staged > .git/index",
		"a folder's mode":   "chmod 701 src",
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, script+caching)
			f.setUp(f.target(), 1)
			f.setUp(f.target(), 2)
			third, output := f.setUp(f.target(), 3)
			f.want(third.Home+"/.cache/pip/http/runs", "run\nrun")
			onlyCopy := f.target()
			onlyCopy.Run = nil
			if _, err := f.cache.SetUp(t.Context(), onlyCopy); !errors.Is(err, ErrMustRun) || output.IsSealed() {
				t.Errorf("a copy gives %v", err)
			}
		})
	}
}

func TestAChosenRefReadsTheCachesAndNeverWritesThem(t *testing.T) {
	f := newFixture(t, "mkdir -p ~/.npm; cat lock >> ~/.npm/cache", "lock")
	f.setUp(f.target(), 1)
	f.files["lock"] = "2"
	chosen := f.target()
	chosen.MaySeal = false
	f.setUp(chosen, 2)
	f.want(chosen.Home+"/.npm/cache", "12")
	merged, _ := f.setUp(f.target(), 3)
	f.want(merged.Home+"/.npm/cache", "12")

	other := f.target()
	other.Recipe = "with other rights"
	f.setUp(other, 4)
	f.want(other.Home+"/.npm/cache", "2")
}

func TestABurstRunsTheCommandOnce(t *testing.T) {
	f := newFixture(t, "echo made > made")
	var burst sync.WaitGroup
	for range 8 {
		target := f.target()
		burst.Go(func() {
			if _, err := f.cache.SetUp(t.Context(), target); err != nil {
				t.Error(err)
			}
			f.want(target.Work+"/made", "made")
		})
	}
	burst.Wait()
	f.setUp(f.target(), 1)
}

func TestNothingIsKeptOfAFailureACrashOrTooMuchOutput(t *testing.T) {
	f := newFixture(t, "test $(cat lock) = 2; head -c 2000000 /dev/zero > large")
	if _, err := f.cache.SetUp(t.Context(), f.target()); err == nil {
		t.Fatal("a failure passed")
	}
	f.files["lock"] = "2"
	f.setUp(f.target(), 2)
	testenv.Write(t, f.cache.dir+"/half made/work/file", "")
	testenv.Write(t, f.cache.dir+"/before a power cut/"+sealFile, `{"boot": "another"}`)
	OpenCache(f.cache.dir, 0)
	if left, _ := os.ReadDir(f.cache.dir); len(left) != 0 {
		t.Errorf("%v is left", left)
	}
}

func TestTheNameIsFoundWhereverItLiesInAFile(t *testing.T) {
	testenv.SeedRapid(t)
	finder := nameFinder{name: []byte("needle"), reader: bufio.NewReaderSize(nil, 16)}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"x", "nee", "dle", "hay hay"})).Draw(t, "parts"), "")
		if found, err := finder.isInStream(strings.NewReader(text)); err != nil || found != strings.Contains(text, "needle") {
			t.Fatalf("found: %v, %v", found, err)
		}
	})
}

func TestOutputOfACheckoutThatLacksFilesIsNotGivenToAWholeOne(t *testing.T) {
	f := newFixture(t, "cp lock made", "lock")
	partial := f.target()
	partial.Incomplete = true
	f.setUp(partial, 1)
	f.setUp(f.target(), 2)
}

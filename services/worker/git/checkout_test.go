package git

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestACheckoutLooksLikeAPlainClone(t *testing.T) {
	t.Parallel()
	f := newGitServer(t)
	f.commit("a", "1", "dir/b", "2")
	f.git("tag", "-a", "-m", "first", "v1")
	f.git("branch", `odd/"#name`)
	f.commit("a", "3")
	for _, name := range []string{"main", `odd/"#name`} {
		work := f.checkOut(name).place.Work
		clone := testenv.Dir(t)
		testenv.Git(t, clone, "clone", "-q", "-b", name, f.url, ".")
		wantSame(t, "the files", filesIn(t, work)["/a"], filesIn(t, clone)["/a"])
		for _, command := range [][]string{
			{"show-ref", "--head", "--dereference"},
			{"status", "--short", "--branch"},
			{"symbolic-ref", "refs/remotes/origin/HEAD"},
			{"config", "--get-regexp", `^(core|remote|branch)\.`},
			{"log", "--patch"},
			{"fsck"},
		} {
			wantSame(t, command[0], testenv.Git(t, work, command...), testenv.Git(t, clone, command...))
		}
		wantSame(t, "its own packs", strings.Contains(testenv.Git(t, work, "count-objects", "-v"), "in-pack: 0\n"), true)
	}
}

func TestSlowEachKindOfRefIsResolved(t *testing.T) {
	t.Parallel()
	f := newGitServer(t)
	first := f.commit("a", "1")
	f.git("tag", "-a", "-m", "first", "v1")
	f.git("tag", "both")
	second := f.commit("a", "2")
	f.git("branch", "both")
	f.git("update-ref", "refs/heads/"+first, second)
	f.git("update-ref", "refs/pull/7/head", first)
	tag := f.git("rev-parse", "v1")
	for _, server := range []string{"version 2", "version 0"} {
		for name, want := range map[string][2]string{
			"": {second, "main"}, "HEAD": {second, "main"}, "refs/heads/both": {second, "both"}, "both": {second, "both"},
			"v1": {first}, "refs/tags/both": {first}, "refs/pull/7/head": {first}, "pull/7/head": {first},
			first: {first}, strings.ToUpper(first): {first}, first[:7]: {first}, tag: {first},
		} {
			head := f.head(name)
			wantSame(t, server+", "+name, [2]string{head.Commit, head.Branch}, want)
			wantSame(t, "whether it is the default", head.IsDefault, want[1] == "main")
		}
		_, err := f.remotes.Resolve(t.Context(), job.Source{Repo: f.url, Ref: "nowhere"})
		wantFailure(t, err, `it has no ref "nowhere"`)
		f.onRequest(func(_ http.ResponseWriter, r *http.Request, _ []byte) bool {
			r.Header.Del("Git-Protocol")
			return false
		})
	}
	wantSame(t, "a checkout from a server of version 0", f.remotes.mustCheckOutAfresh(t, f.head("")).Head.Commit, second)
}

func (r Remotes) mustCheckOutAfresh(t *testing.T, head Head) Checkout {
	t.Helper()
	r.Cache = openCache(t)
	checkout, err := r.CheckOut(t.Context(), head, newPlace(t))
	testenv.Must(t, err)
	return checkout
}

func TestAKnownHeadCostsOneRequestAndWaitsForNoFetch(t *testing.T) {
	t.Parallel()
	f := newGitServer(t)
	f.commit("a", "1")
	first := f.checkOut("")
	e := f.remotes.Cache.acquire(f.remotes.entryName(first.Head))
	defer f.remotes.Cache.release(e)
	f.requests.Store(0)
	testenv.Must(t, e.whileFetching(t.Context(), func() error {
		wantSame(t, "the head", f.checkOut("").Head, first.Head)
		return nil
	}))
	wantSame(t, "the requests", f.requests.Load(), 1)

	f.git("tag", "new")
	wantSame(t, "whether a new tag leaves the head as it was", f.head("") == first.Head, false)
}

func TestTasksAtOnceShareOneFetch(t *testing.T) {
	t.Parallel()
	f := newGitServer(t)
	f.commit("a", "1")
	head := f.head("")
	var tasks errgroup.Group
	for range 8 {
		place := newPlace(t)
		tasks.Go(func() error {
			_, err := f.remotes.CheckOut(t.Context(), head, place)
			return err
		})
	}
	testenv.Must(t, tasks.Wait())
	wantSame(t, "the fetches", f.fetches.Load(), 1)
}

func TestWhatACallerChoseOrHadCredentialsForReachesNobodyElse(t *testing.T) {
	t.Parallel()
	f := newGitServer(t)
	f.commit("a", "1")
	proposed := f.commit("a", "proposed")
	f.git("update-ref", "refs/pull/7/head", proposed)
	f.git("reset", "--hard", "HEAD~")
	chosen := f.checkOut("refs/pull/7/head")
	wantSame(t, "the chosen commit", testenv.Git(t, chosen.place.Work, "show", "HEAD:a"), "proposed")
	wantSame(t, "its lineage", chosen.Lineage, "")
	plain := f.checkOut("")
	wantSame(t, "whether another checkout has it", hasObject(t, plain.place.Work, proposed), false)
	wantSame(t, "what it may start from", chosen.StartsFrom, plain.Lineage)

	secret := f.commit("a", "secret")
	withCredentials := f.checkOut("")
	f.git("reset", "--hard", "HEAD~")
	f.remotes.Access = job.RepoAccess{}
	anonymous := f.checkOut("")
	wantSame(t, "whether an anonymous caller has it", hasObject(t, anonymous.place.Work, secret), false)
	wantSame(t, "whether the keys are equal", anonymous.Key == plain.Key, false)
	wantFailure(t, f.remotes.MayUse(withCredentials), "not among your repositories")
	_, err := f.remotes.CheckOut(t.Context(), withCredentials.Head, newPlace(t))
	wantFailure(t, err, "not among your repositories")
	_, err = f.remotes.LinkHistory(t.Context(), baseOf(withCredentials), newPlace(t))
	wantFailure(t, err, "not among your repositories")
}

func TestTheKeyFollowsTheFilesAndNotTheBranch(t *testing.T) {
	t.Parallel()
	f := newGitServer(t)
	testenv.Commit(t, filepath.Dir(f.dir)+"/lib", map[string]string{"lib.txt": "lib"})
	f.commit("a", "1")
	f.git("submodule", "add", "../lib", "deps/lib")
	f.commit()
	f.git("branch", "other")
	whole := f.checkOut("")
	wantSame(t, "the submodules", whole.Submodules, []Submodule{{Address: strings.TrimSuffix(f.url, "app") + "lib", Path: "deps/lib"}})
	wantSame(t, "git status", testenv.Git(t, whole.place.Work, "status", "--short"), "")
	wantSame(t, "the key of another branch", f.checkOut("other").Key, whole.Key)

	f.remotes.Access = job.RepoAccess{Prefixes: []string{f.url}}
	wantFailure(t, f.remotes.MayUse(whole), "lib is not among your repositories")
	without := f.checkOut("")
	wantSame(t, "whether it names the submodule", strings.Contains(strings.Join(without.Skipped, ""), "deps/lib is missing"), true)
	if without.Key == whole.Key || without.StartsFrom == whole.StartsFrom {
		t.Error("a checkout without its submodule has the key or the lineage of one with it")
	}

	f.remotes.Access = job.RepoAccess{All: true}
	f.goAway()
	stored, err := f.remotes.CheckOut(t.Context(), whole.Head.stored(), newPlace(t))
	testenv.Must(t, err)
	wantSame(t, "the key without the remote", stored.Key, whole.Key)
}

func TestARepositoryWithNoCommitIsOnItsUnbornBranch(t *testing.T) {
	t.Parallel()
	f := newGitServer(t)
	testenv.Git(t, filepath.Dir(f.dir), "init", "-q", "-b", "trunk", "app")
	checkout := f.checkOut("")
	wantSame(t, "the head", [2]string{checkout.Head.Commit, checkout.Head.Branch}, [2]string{"", "trunk"})
	wantSame(t, "git status", testenv.Git(t, checkout.place.Work, "status", "-sb"), "## No commits yet on trunk...origin/trunk [gone]")
	testenv.Must(t, f.remotes.WriteObjects(t.Context(), checkout, nil, testenv.Dir(t)))
	hasCommit, err := f.remotes.LinkHistory(t.Context(), baseOf(checkout), newPlace(t))
	testenv.Must(t, err)
	wantSame(t, "whether its history is whole", hasCommit, true)
	first := f.commit("a", "1")
	wantSame(t, "the head after the first commit", f.checkOut("").Head.Commit, first)
}

func TestSlowOtherKindsOfRemoteAreCheckedOut(t *testing.T) {
	t.Parallel()
	t.Run("SHA-256", func(t *testing.T) {
		f := newGitServer(t)
		testenv.Git(t, filepath.Dir(f.dir), "init", "-q", "-b", "main", "--object-format=sha256", "app")
		f.commit("a", "1")
		checkout := f.checkOut("")
		f.commit("a", "2")
		_, _, err := f.move(checkout, "")
		testenv.Must(t, err)
		wantSame(t, "git status", testenv.Git(t, checkout.place.Work, "status", "-sb"), "## main...origin/main")
	})
	t.Run("plain files over HTTP", func(t *testing.T) {
		f := newGitServer(t)
		f.commit("a", "1")
		f.git("update-server-info")
		f.onRequest(func(w http.ResponseWriter, r *http.Request, _ []byte) bool {
			http.StripPrefix("/app", http.FileServer(http.Dir(f.dir+"/.git"))).ServeHTTP(w, r)
			return true
		})
		wantSame(t, "the file", testenv.Git(t, f.checkOut("").place.Work, "show", "HEAD:a"), "1")
	})
	t.Run("a server that answers what it does not know with nothing", func(t *testing.T) {
		f := newGitServer(t)
		commit := f.commit("a", "1")
		f.onRequest(func(w http.ResponseWriter, r *http.Request, _ []byte) bool {
			if r.Method == http.MethodPost {
				w.Header().Set("Content-Type", "application/x-git-upload-pack-result")
				_, _ = w.Write([]byte("0000"))
			}
			return r.Method == http.MethodPost
		})
		wantSame(t, "the commit", f.head("").Commit, commit)
	})
	t.Run("a shallow clone", func(t *testing.T) {
		f := newGitServer(t)
		f.commit("a", "1")
		testenv.Write(t, f.dir+"/.git/shallow", f.commit("a", "2")+"\n")
		_, err := f.remotes.CheckOut(t.Context(), f.head(""), newPlace(t))
		wantFailure(t, err, "--unshallow")
	})
}

func TestSlowAHeadThatTheRemoteHasLostGivesWayToItsNewOne(t *testing.T) {
	t.Parallel()
	f := newGitServer(t)
	first := f.commit("a", "1")
	f.commit("a", "2")
	lost := f.head("")
	f.git("reset", "--hard", first)
	f.git("reflog", "expire", "--expire=now", "--all")
	f.git("prune")
	wantSame(t, "the commit", f.remotes.mustCheckOutAfresh(t, lost).Head.Commit, first)
}

func TestAFetchThatIsCutOffLeavesTheCacheAsItWas(t *testing.T) {
	t.Parallel()
	f := newGitServer(t)
	f.commit("a", "1")
	f.checkOut("")
	f.settle()
	before := filesIn(t, f.remotes.Cache.dir)
	second := f.commit("a", "2")
	ctx, cancel := context.WithCancel(t.Context())
	f.onRequest(func(_ http.ResponseWriter, r *http.Request, body []byte) bool {
		if isFetch(r, body) {
			cancel()
			<-r.Context().Done()
		}
		return isFetch(r, body)
	})
	_, err := f.remotes.CheckOut(ctx, f.head(""), newPlace(t))
	wantFailure(t, err, "context canceled")
	f.settle()
	wantSame(t, "the cache", filesIn(t, f.remotes.Cache.dir), before)
	f.intercept.Store(nil)
	wantSame(t, "the next checkout", f.checkOut("").Head.Commit, second)
}

func TestSlowADamagedCopyIsFetchedAfresh(t *testing.T) {
	t.Parallel()
	f := newGitServer(t)
	f.commit("a", "1")
	f.checkOut("")
	found, err := filepath.Glob(f.remotes.Cache.Entries()[0] + "/packs/*.pack")
	testenv.Must(t, err)
	testenv.Must(t, os.Remove(found[0]))
	testenv.Write(t, found[0], "damaged")
	_, err = f.remotes.CheckOut(t.Context(), f.head(""), newPlace(t))
	wantFailure(t, err, "try again")
	f.settle()
	f.checkOut("")
}

func TestTheCacheDropsOldCopiesAndKeepsThoseInUse(t *testing.T) {
	t.Parallel()
	dir := testenv.Dir(t)
	for _, name := range []string{"released.git/HEAD", "released.git.lock", "crashed.tmp/HEAD", "kept.mirror/refs"} {
		testenv.Write(t, filepath.Join(dir, name), "")
	}
	cache := OpenCache(dir)
	defer cache.Close()
	left, _ := filepath.Glob(dir + "/*")
	if !slices.Equal(left, cache.Entries()) || len(left) != 1 {
		t.Fatalf("the folder has %q, and the cache %q", left, cache.Entries())
	}
	e := cache.acquire("kept")
	wantSame(t, "whether an entry in use is removed", cache.Remove(e.dir), false)
	cache.release(e)
	wantSame(t, "whether an idle one is", cache.Remove(e.dir) && len(cache.Entries()) == 0, true)
}

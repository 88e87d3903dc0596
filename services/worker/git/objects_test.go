package git

import (
	"context"
	"crypto/rand"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/disk"
)

// noise returns text that git cannot compress much.
func noise(bytes int) string {
	var text strings.Builder
	for text.Len() < bytes {
		text.WriteString(rand.Text() + "\n")
	}
	return text.String()
}

// wantWholeWithOnly gives a checkout no history but the packs in objects, and works in each of its repositories.
func wantWholeWithOnly(t *testing.T, checkout Checkout, objects string) {
	t.Helper()
	testenv.Must(t, os.RemoveAll(checkout.place.History))
	testenv.Must(t, os.CopyFS(checkout.place.History, os.DirFS(objects)))
	for _, p := range checkout.parts {
		work := checkout.place.below(p.path).Work
		testenv.Write(t, work+"/.git/shallow", p.head.Commit+"\n")
		testenv.Write(t, work+"/.git/packed-refs", "")
		testenv.Must(t, os.RemoveAll(work+"/.git/refs/remotes"))
	}
	for _, p := range checkout.parts {
		work := checkout.place.below(p.path).Work
		wantSame(t, "git status", testenv.Git(t, work, "status", "--short"), "")
		testenv.Write(t, work+"/a", "edited\n")
		wantSame(t, "git diff", testenv.Git(t, work, "diff", "--numstat"), "1\t1\ta")
		testenv.Git(t, work, "commit", "-qam", "edit")
		testenv.Git(t, work, "fsck", "--full")
	}
}

func TestABasesObjectsAreEnoughAndASmallCommitAddsLittle(t *testing.T) {
	t.Parallel()
	f := newGitServer(t)
	lib := filepath.Dir(f.dir) + "/lib"
	testenv.Commit(t, lib, map[string]string{"a": "1\n", "large": noise(50_000)})
	f.commit("a", "1\n", "large", noise(50_000), "older", "only in the history")
	f.git("rm", "-q", "older")
	f.git("submodule", "add", "../lib")
	start := f.commit()
	f.commit("a", "2\n")
	first := f.checkOut("")
	objects := testenv.Dir(t)
	testenv.Must(t, f.remotes.WriteObjects(t.Context(), first, nil, objects))
	whole := disk.Usage(objects)

	// The second commit is no descendant of the first, and its submodule has moved.
	f.git("reset", "-q", "--hard", start)
	testenv.Commit(t, lib, map[string]string{"a": "3\n"})
	testenv.Git(t, f.dir+"/lib", "pull", "-q")
	f.commit("a", "3\n")
	second := f.checkOut("")
	since := baseOf(first)
	f.goAway()
	testenv.Must(t, f.remotes.WriteObjects(t.Context(), second, &since, objects))
	if added := disk.Usage(objects) - whole; added > 5000 {
		t.Errorf("a small commit added %d bytes to %d", added, whole)
	}
	older := f.git("rev-parse", start+"~:older")
	wantWholeWithOnly(t, second, objects)
	wantSame(t, "whether an older file is among them", hasObject(t, second.place.Work, older), false)
}

func TestSlowObjectsAreWrittenWholeIfTheEarlierCommitIsUnknown(t *testing.T) {
	t.Parallel()
	f := newGitServer(t)
	f.commit("a", "1\n")
	checkout := f.checkOut("")
	since := baseOf(checkout)
	since.Commit = strings.Repeat("1", 40)
	f.settle()
	wantSame(t, "whether the cache was emptied", f.remotes.Cache.Remove(f.remotes.Cache.Entries()[0]), true)
	objects := testenv.Dir(t)
	testenv.Must(t, f.remotes.WriteObjects(t.Context(), checkout, &since, objects))
	wantWholeWithOnly(t, checkout, objects)
}

func TestSlowARestoreGetsHistoryFromTheCacheOrTheRemoteAndNeedsNeither(t *testing.T) {
	t.Parallel()
	f := newGitServer(t)
	testenv.Commit(t, filepath.Dir(f.dir)+"/lib", map[string]string{"a": "1"})
	f.commit("a", "1")
	f.git("submodule", "add", "../lib")
	f.commit()
	checkout := f.checkOut("")
	link := func(ctx context.Context) (bool, error) {
		testenv.Must(t, os.RemoveAll(checkout.place.History))
		return f.remotes.LinkHistory(ctx, baseOf(checkout), checkout.place)
	}
	wantLinked := func(what string, want bool) {
		t.Helper()
		hasCommit, err := link(t.Context())
		testenv.Must(t, err)
		wantSame(t, what, hasCommit, want)
		if want {
			testenv.Git(t, checkout.place.Work, "fsck")
			testenv.Git(t, checkout.place.Work+"/lib", "fsck")
		}
	}

	f.requests.Store(0)
	wantLinked("from the cache", true)
	f.settle()
	wantSame(t, "the requests", f.requests.Load(), 0)

	f.remotes.Cache = openCache(t)
	wantLinked("from the remote", true)

	f.remotes.Cache = openCache(t)
	testenv.Must(t, os.RemoveAll(filepath.Dir(f.dir)+"/lib"))
	wantLinked("without the submodule's remote", false)

	f.remotes.Cache = openCache(t)
	testenv.Must(t, os.RemoveAll(f.dir))
	f.commit("b", "1")
	wantLinked("from a remote that was replaced", false)

	f.remotes.Cache = openCache(t)
	f.remotes.Cache.restoreAskTimeout = 1
	f.onRequest(func(_ http.ResponseWriter, r *http.Request, _ []byte) bool {
		<-r.Context().Done()
		return true
	})
	wantLinked("from a remote that hangs", false)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := link(cancelled)
	wantFailure(t, err, "context canceled")
}

func TestARefreshBringsTheBranchesThatTheCacheHasNotSeen(t *testing.T) {
	t.Parallel()
	f := newGitServer(t)
	f.commit("a", "1")
	checkout := f.checkOut("")
	later := f.commit("a", "2")
	testenv.Must(t, f.remotes.RefreshHistory(t.Context(), baseOf(checkout), checkout.place))
	wantSame(t, "whether the history has the later commit", hasObject(t, checkout.place.Work, later), true)
	f.goAway()
	testenv.Must(t, f.remotes.RefreshHistory(t.Context(), baseOf(checkout), checkout.place))
}

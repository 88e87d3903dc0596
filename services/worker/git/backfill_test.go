package git

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

// largeForge has a repository that counts as large, with an old version of a small file and of a large one.
type largeForge struct {
	*gitServer
	oldCommit, oldSmall, oldLarge string
}

func newLargeForge(t *testing.T) largeForge {
	f := largeForge{gitServer: newGitServer(t)}
	f.remotes.FetchesOnDemand = true
	f.remotes.Cache.maxWholeBytes = 1
	f.oldCommit = f.commit("small", "old\nsame\n", "large", strings.Repeat("x", 2<<20))
	f.oldSmall = f.git("rev-parse", "HEAD:small")
	f.oldLarge = f.git("rev-parse", "HEAD:large")
	f.commit("small", "new\nsame\n", "large", "small now")
	f.git("config", "uploadpack.allowFilter", "true")
	return f
}

// holdBackfill makes the first stage wait until release is called.
func (f largeForge) holdBackfill() (release func()) {
	released := make(chan struct{})
	f.onRequest(func(_ http.ResponseWriter, r *http.Request, body []byte) bool {
		if bytes.Contains(body, []byte("deepen ")) {
			select {
			case <-released:
			case <-r.Context().Done():
			}
		}
		return false
	})
	return func() { close(released) }
}

func TestALargeRepositoryStartsWithoutItsOldFilesAndGetsThemLater(t *testing.T) {
	t.Parallel()
	f := newLargeForge(t)
	release := f.holdBackfill()
	checkout := f.checkOut("")
	work := checkout.place.Work
	wantSame(t, "the log", testenv.Git(t, work, "rev-list", "--count", "HEAD"), "2")
	wantSame(t, "whether it has the old file", hasObject(t, work, f.oldSmall), false)
	testenv.Git(t, work, "fsck")

	f.commit("small", "newer\nsame\n", "another", strings.Repeat("y", 2<<20))
	checkout, _, err := f.move(checkout, "")
	testenv.Must(t, err)
	objects := testenv.Dir(t)
	testenv.Must(t, f.remotes.WriteObjects(t.Context(), checkout, nil, objects))

	release()
	f.settle()
	wantSame(t, "whether it has the old file at last", hasObject(t, work, f.oldSmall), true)
	wantSame(t, "whether it has the large one", hasObject(t, work, f.oldLarge), false)
	wantSame(t, "the large one on demand", testenv.Git(t, work, "cat-file", "-s", f.oldLarge), "2097152")

	f.git("commit", "-q", "--amend", "-m", "rewritten")
	f.makePruningDue()
	f.checkOut("")
	f.settle()
	pruned := f.checkOut("").place.Work
	f.goAway()
	testenv.Git(t, pruned, "fsck")
	wantSame(t, "git blame after a pruning", strings.Contains(testenv.Git(t, pruned, "blame", "small"), f.oldCommit[:7]), true)
}

func TestSlowAnOldCommitOfAPartialCopyGetsItsFiles(t *testing.T) {
	t.Parallel()
	f := newLargeForge(t)
	f.holdBackfill()
	f.checkOut("")
	testenv.Must(t, f.remotes.withMirror(t.Context(), f.url, func(m *mirror) error {
		return m.withScratch(t.Context(), func(s scratch) error {
			content, err := s.local.Run(t.Context(), "cat-file", "blob", f.oldSmall)
			wantSame(t, "a file in a push's repository", content, "old\nsame")
			return err
		})
	}))
	wantSame(t, "whether that reached the cache", hasObject(t, f.checkOut("").place.Work, f.oldSmall), false)
	wantSame(t, "git status", testenv.Git(t, f.checkOut(f.oldCommit).place.Work, "status", "--short"), "")
}

func TestSlowABackfillThatPassesItsBudgetIsGivenUp(t *testing.T) {
	t.Parallel()
	f := newLargeForge(t)
	f.remotes.Settings.DiskMB = 0
	f.checkOut("")
	f.settle()
	f.fetches.Store(0)
	work := f.checkOut("").place.Work
	f.settle()
	wantSame(t, "whether it has the old file", hasObject(t, work, f.oldSmall), false)
	wantSame(t, "the further fetches", f.fetches.Load(), 0)
}

func TestSlowARepositoryIsWholeUnlessItsOldFilesCanComeLater(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(largeForge){
		"a server without filters":   func(f largeForge) { f.git("config", "uploadpack.allowFilter", "false") },
		"agents that cannot fetch":   func(f largeForge) { f.remotes.FetchesOnDemand = false },
		"a repository that is small": func(f largeForge) { f.remotes.Cache.maxWholeBytes = 1 << 20 },
	} {
		f := newLargeForge(t)
		change(f)
		place := f.checkOut("").place
		wantSame(t, name, hasObject(t, place.Work, f.oldLarge) && !place.packs().IsPartial(), true)
		wantSame(t, name+": the fetches", f.fetches.Load(), 1)
	}
}

func TestSlowARestoreThatFetchesALargeRepositoryGetsItsOldFilesToo(t *testing.T) {
	t.Parallel()
	f := newLargeForge(t)
	place := newPlace(t)
	base := job.Base{Repo: f.url, Commit: f.git("rev-parse", "HEAD"), Credentials: true}
	hasCommit, err := f.remotes.LinkHistory(t.Context(), base, place)
	testenv.Must(t, err)
	f.settle()
	testenv.Git(t, place.History, "init", "-q")
	wantSame(t, "whether it has the commit and the old file", hasCommit && hasObject(t, place.History, f.oldSmall), true)
}

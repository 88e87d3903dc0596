package git

import (
	"bytes"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

// gitServer serves the repository "app", and others beside it, with git http-backend.
type gitServer struct {
	t *testing.T
	// dir is the repository's folder, and url its address.
	dir, url string
	remotes  Remotes
	// requests counts all requests, and fetches those that ask for objects.
	requests, fetches atomic.Int32
	// intercept, if set, sees each request and its body first, and reports whether it has answered.
	intercept atomic.Pointer[func(w http.ResponseWriter, r *http.Request, body []byte) bool]
}

func newGitServer(t *testing.T) *gitServer {
	root := testenv.Dir(t)
	f := &gitServer{t: t, dir: root + "/app"}
	backend := testenv.GitServer(t, root)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		f.requests.Add(1)
		if isFetch(r, body) {
			f.fetches.Add(1)
		}
		if intercept := f.intercept.Load(); intercept != nil && (*intercept)(w, r, body) {
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		r.ContentLength = int64(len(body))
		r.TransferEncoding = nil
		backend.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	f.url = server.URL + "/app"
	env := map[string]string{"PATH": os.Getenv("PATH"), "SHIM_ALLOWED_REPOS": server.URL, "SHIM_DATA_DIR": testenv.Dir(t)}
	settings, err := config.Load(env)
	testenv.Must(t, err)
	f.remotes = Remotes{Settings: settings, Access: job.RepoAccess{All: true}, Cache: openCache(t)}
	return f
}

func isFetch(r *http.Request, body []byte) bool {
	return r.Method == http.MethodPost && !bytes.Contains(body, []byte("command=ls-refs"))
}

func (f *gitServer) onRequest(intercept func(w http.ResponseWriter, r *http.Request, body []byte) bool) {
	f.intercept.Store(&intercept)
}

func (f *gitServer) goAway() {
	f.onRequest(func(w http.ResponseWriter, r *http.Request, _ []byte) bool {
		http.NotFound(w, r)
		return true
	})
}

func openCache(t *testing.T) *Cache {
	cache := OpenCache(testenv.Dir(t))
	t.Cleanup(cache.Close)
	return cache
}

func newPlace(t *testing.T) Place {
	dir := testenv.Dir(t)
	return Place{Work: dir + "/work", History: dir + "/history"}
}

func (f *gitServer) git(args ...string) string { return testenv.Git(f.t, f.dir, args...) }

// commit takes each file's name and then its content.
func (f *gitServer) commit(namesAndContents ...string) string {
	files := map[string]string{}
	for i := 0; i < len(namesAndContents); i += 2 {
		files[namesAndContents[i]] = namesAndContents[i+1]
	}
	return testenv.Commit(f.t, f.dir, files)
}

func (f *gitServer) head(name string) Head {
	f.t.Helper()
	head, err := f.remotes.Resolve(f.t.Context(), job.Source{Repo: f.url, Ref: name})
	testenv.Must(f.t, err)
	return head
}

func (f *gitServer) checkOut(name string) Checkout {
	f.t.Helper()
	checkout, err := f.remotes.CheckOut(f.t.Context(), f.head(name), newPlace(f.t))
	testenv.Must(f.t, err)
	return checkout
}

func (f *gitServer) move(from Checkout, name string) (Checkout, []string, error) {
	return f.remotes.Move(f.t.Context(), from, f.head(name), from.place)
}

// settle waits for the work in the background.
func (f *gitServer) settle() { f.remotes.Cache.upkeep.Wait() }

func baseOf(checkout Checkout) job.Base {
	base := job.Base{Repo: checkout.Head.Address, Commit: checkout.Head.Commit, Credentials: checkout.Credentials}
	for _, module := range checkout.Submodules {
		base.Submodules = append(base.Submodules, module.Address)
	}
	return base
}

// hasObject looks without fetching.
func hasObject(t *testing.T, work, id string) bool {
	return strings.Contains(testenv.Git(t, work, "cat-file", "--batch-all-objects", "--batch-check"), id)
}

// filesIn describes all that is in a work tree, outside of .git.
func filesIn(t *testing.T, work string) map[string]string {
	files := map[string]string{}
	testenv.Must(t, filepath.WalkDir(work, func(file string, found fs.DirEntry, err error) error {
		if err != nil || found.Name() == ".git" {
			return fs.SkipDir
		}
		info, err := found.Info()
		content, _ := os.ReadFile(file)
		link, _ := os.Readlink(file)
		files[strings.TrimPrefix(file, work)] = info.Mode().String() + link + string(content)
		return err
	}))
	return files
}

func wantSame[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if difference := cmp.Diff(want, got); difference != "" {
		t.Errorf("%s (-want +got):\n%s", what, difference)
	}
}

func wantFailure(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

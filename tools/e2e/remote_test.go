package e2e_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// forge serves a project as GitLab does: only at its address with .git, to which the other redirects, and
// with its LFS files on another host. It counts the requests to that host that came with credentials.
type forge struct {
	*project
	leaked atomic.Int32
}

func newForge(t *testing.T, first files) *forge {
	f := &forge{project: newProject(t, first)}
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			f.leaked.Add(1)
		}
	}))
	t.Cleanup(storage.Close)
	mux := http.NewServeMux()
	mux.Handle("/team/app/", http.RedirectHandler("/team/app.git/info/refs?service=git-upload-pack", http.StatusMovedPermanently))
	mux.Handle("/team/moved/", http.RedirectHandler(storage.URL, http.StatusMovedPermanently))
	testenv.Must(t, os.Symlink("app/.git", f.dir+".git"))
	mux.Handle("/team/app.git/", http.StripPrefix("/team", testenv.GitServer(t, filepath.Dir(f.dir))))
	server := httptest.NewServer(needsPassword(mux))
	t.Cleanup(server.Close)
	f.url = server.URL + "/team/app"
	f.rig.Env["SHIM_ALLOWED_REPOS"] = server.URL + "/team/"
	return f
}

func TestACloneIsAsAPlainOneFromTheAddressesThatForgesGive(t *testing.T) {
	f := newForge(t, files{"a": "1"})
	f.git("branch", "master")
	for _, address := range []string{f.url, strings.Replace(f.url, "://", "://organisation@", 1) + ".git"} {
		turn := run(t, f.talk(rig.Args{"repo": address, "ref": "master"}), "git symbolic-ref refs/remotes/origin/HEAD; git remote -v; echo 2 > a")
		rig.Contains(t, turn.Output, "refs/remotes/origin/main\n", f.url+".git (fetch)")
		f.push(turn, rig.Args{"branch": turn.JobID})
	}
	moved := f.talk(rig.Args{"repo": strings.TrimSuffix(f.url, "app") + "moved"}).Send("hello")
	moved.Want(t, "failed", "workspace_error")
	rig.Contains(t, moved.RawError, "no redirect is followed")
	rig.Equal(t, f.leaked.Load(), 0)
}

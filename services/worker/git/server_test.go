package git

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

// serveDaemon serves the repositories under a folder at a git:// address.
func serveDaemon(t *testing.T, root string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	done := make(chan struct{})
	t.Cleanup(func() {
		_ = listener.Close()
		<-done
	})
	go func() {
		defer close(done)
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			socket, _ := conn.(*net.TCPConn).File()
			daemon := exec.Command("git", "daemon", "--inetd", "--export-all", "--log-destination=none", "--base-path="+root)
			daemon.Stdin = socket
			daemon.Stdout = socket
			_ = daemon.Run() // The client sees a failure.
			_ = socket.Close()
			_ = conn.Close()
		}
	}()
	return "git://" + listener.Addr().String()
}

func TestSlowGitCanFetchFromAnyKindOfRemoteThroughUploadPack(t *testing.T) {
	f := newGitServer(t)
	commit := f.commit("a", "1")
	// This ssh runs its command here.
	bin := testenv.Dir(t)
	testenv.Must(t, os.WriteFile(bin+"/ssh", []byte("#!/bin/sh\nfor last; do :; done; exec sh -c \"$last\"\n"), 0o755))
	settings := f.remotes.Settings
	settings.Env["PATH"] = bin + string(os.PathListSeparator) + settings.Env["PATH"]
	addresses := []string{f.url, "file://" + f.dir, "ssh://git@localhost" + f.dir, serveDaemon(t, filepath.Dir(f.dir)) + "/app"}
	settings.AllowedRepos = addresses

	for _, address := range addresses {
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var request io.Reader
			w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
			if r.Method == http.MethodPost {
				request = r.Body
				w.Header().Set("Content-Type", "application/x-git-upload-pack-result")
			}
			if err := f.remotes.UploadPack(r.Context(), address, r.Header.Get("Git-Protocol"), request, w); err != nil {
				t.Errorf("%s: %v", address, err)
			}
		}))
		for _, version := range []string{"0", "2"} {
			clone := testenv.Dir(t)
			testenv.Git(t, clone, "-c", "protocol.version="+version, "clone", "-q", "--bare", proxy.URL, ".")
			wantSame(t, address, testenv.Git(t, clone, "rev-parse", "HEAD"), commit)
		}
		proxy.Close()
		head, err := f.remotes.Resolve(t.Context(), job.Source{Repo: address})
		testenv.Must(t, err)
		wantSame(t, address, head.Commit, commit)
	}
	wantSame(t, "the remotes that had to be asked with git", f.remotes.Cache.needsLsRemote.Keys(), []string{})
	wantSame(t, "the cache's entries", len(f.remotes.Cache.Entries()), 0)

	var response strings.Builder
	wantFailure(t, f.remotes.UploadPack(t.Context(), f.url+"-other", "", nil, &response), "not allowed")
	wantFailure(t, f.remotes.UploadPack(t.Context(), addresses[1]+"/missing", "", nil, &response), "git repository")
	wantSame(t, "the response to what failed", response.String(), "")
}

func TestTheRefsAreAskedForThroughGitsProxy(t *testing.T) {
	t.Parallel()
	f := newGitServer(t)
	f.remotes.Settings.Env["ALL_PROXY"] = strings.TrimSuffix(f.url, "/app")
	request, err := http.NewRequest(http.MethodGet, "https://example.com/app", nil)
	testenv.Must(t, err)
	proxy, err := f.remotes.transport(false).Proxy(request)
	testenv.Must(t, err)
	wantSame(t, "the proxy", proxy != nil && proxy.String()+"/app" == f.url, true)
}

package e2e_test

import (
	"context"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/git"
)

// This tests package git alone. It lies here because it needs git-lfs.
func TestAPublicRepositorysLFSServerCannotSendTheWorkerInside(t *testing.T) {
	t.Parallel()
	root := testenv.Dir(t)
	id := fmt.Sprintf("%x", sha256.Sum256([]byte("content")))
	pointer := "version https://git-lfs.github.com/spec/v1\noid sha256:" + id + "\nsize 7\n"
	testenv.Commit(t, root+"/app", map[string]string{".gitattributes": "*.bin filter=lfs", "a.bin": pointer})
	var lfs testenv.LFS
	lfs.Objects.Store(id, []byte("content"))
	mux := http.NewServeMux()
	mux.Handle("/", testenv.GitServer(t, root))
	mux.HandleFunc("/app.git/info/lfs/objects/batch", lfs.Batch)
	mux.HandleFunc("/storage/", lfs.Storage)
	server := httptest.NewTLSServer(mux) // its certificate is for example.com and the names below that
	defer server.Close()
	inside := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a server on loopback was asked") }))
	defer inside.Close()
	testenv.Write(t, root+"/ca", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	path := filepath.Dir(testenv.Program(t, "git-lfs")) + ":" + os.Getenv("PATH")
	settings, err := config.Load(map[string]string{"PATH": path, "GIT_SSL_CAINFO": root + "/ca"})
	testenv.Must(t, err)
	guard := git.Guard{
		Resolve: func(_ context.Context, _, host string) ([]netip.Addr, error) {
			if host == "private.example.com" {
				return []netip.Addr{netip.MustParseAddr("10.0.0.1")}, nil
			}
			return []netip.Addr{netip.MustParseAddr("203.0.113.7")}, nil
		},
		Dial: func(_ context.Context, network, _ string) (net.Conn, error) {
			return net.Dial(network, server.Listener.Addr().String())
		},
	}
	for storage, want := range map[string]string{
		"https://cdn.example.com/storage":     "content",
		"https://private.example.com/storage": pointer,
		inside.URL:                            pointer,
		strings.ToUpper(inside.URL):           pointer,
	} {
		lfs.StorageURL = storage
		dir := testenv.Dir(t)
		remotes := git.Remotes{Settings: settings, Cache: git.OpenCache(testenv.Dir(t)), Guard: guard}
		t.Cleanup(remotes.Cache.Close)
		head, err := remotes.Resolve(t.Context(), job.Source{Repo: "https://example.com/app"})
		testenv.Must(t, err)
		clone, err := remotes.CheckOut(t.Context(), head, git.Place{Work: dir, History: testenv.Dir(t)})
		got, _ := os.ReadFile(dir + "/a.bin")
		wasSkipped := len(clone.Skipped) > 0
		if err != nil || string(got) != want || wasSkipped != (want == pointer) {
			t.Errorf("with the files at %s, the clone has %q, and says %q (%v)", storage, got, clone.Skipped, err)
		}
	}
}

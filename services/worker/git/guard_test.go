package git

import (
	"context"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

// No test here dials beyond loopback: the addresses below are only ever shown to the injected dialer.
func TestWithNoListOnlyPublicAddressesAreReached(t *testing.T) {
	root := testenv.Dir(t)
	commit := testenv.Commit(t, root+"/app", map[string]string{"file": "x"})
	mux := http.NewServeMux()
	mux.Handle("/", testenv.GitServer(t, root))
	mux.Handle("/moved/", http.RedirectHandler("/app/info/refs?service=git-upload-pack", http.StatusFound))
	server := httptest.NewTLSServer(mux) // its certificate is for example.com
	defer server.Close()
	testenv.Write(t, root+"/ca", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	settings, err := config.Load(map[string]string{"PATH": os.Getenv("PATH"), "GIT_SSL_CAINFO": root + "/ca"})
	testenv.Must(t, err)

	const public = "203.0.113.7"
	var dialled sync.Map
	clone := func(address string, answers ...string) (Clone, error) {
		dialled.Clear()
		return Remotes{Settings: settings, Cache: Cache(testenv.Dir(t)), Guard: Guard{
			Resolve: func(context.Context, string, string) (addresses []netip.Addr, _ error) {
				for _, answer := range answers {
					addresses = append(addresses, netip.MustParseAddr(answer))
				}
				answers = []string{"10.0.0.1"} // what a second lookup would be told
				return addresses, nil
			},
			Dial: func(_ context.Context, network, address string) (net.Conn, error) {
				dialled.Store(address, true)
				return net.Dial(network, server.Listener.Addr().String())
			},
		}}.Clone(t.Context(), job.Source{Repo: address}, testenv.Dir(t))
	}
	got, err := clone("https://example.com/app", public)
	if err != nil || got.Commit != commit {
		t.Errorf("a public clone gave %+v (%v)", got, err)
	}
	if addresses := maps.Collect(dialled.Range); len(addresses) != 1 || addresses[public+":443"] == nil {
		t.Errorf("a public clone dialled %v", addresses)
	}
	if _, err := clone("https://example.com/moved", public); err == nil || !strings.Contains(err.Error(), "302") {
		t.Errorf("a redirect gave %v", err)
	}
	for _, private := range []string{
		"127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.169.254", "100.100.100.200", "0.0.0.0", "224.0.0.1",
		"::1", "fd00:ec2::254", "fe80::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::",
	} {
		_, err := clone("https://example.com/app", public, private)
		if err == nil || !strings.Contains(err.Error(), "not a public address") || len(maps.Collect(dialled.Range)) > 0 {
			t.Errorf("%s gave %v, and dialled %v", private, err, maps.Collect(dialled.Range))
		}
	}
}

func TestAPublicRepositorysLFSServerCannotSendTheWorkerInside(t *testing.T) {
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
	guard := Guard{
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
		remotes := Remotes{Settings: settings, Cache: Cache(testenv.Dir(t)), Guard: guard}
		clone, err := remotes.Clone(t.Context(), job.Source{Repo: "https://example.com/app"}, dir)
		got, _ := os.ReadFile(dir + "/a.bin")
		if err != nil || string(got) != want || len(clone.Skipped) == 0 != (want == "content") {
			t.Errorf("with the files at %s, the clone has %q, and says %q (%v)", storage, got, clone.Skipped, err)
		}
	}
}

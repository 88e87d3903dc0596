package git

import (
	"context"
	"encoding/pem"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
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
	// Each lookup gets the next list of answers, and the last list is repeated.
	cloneAfter := func(address string, lookups ...[]string) (Checkout, error) {
		dialled.Clear()
		remotes := Remotes{Settings: settings, Cache: openCache(t), Guard: Guard{
			Resolve: func(context.Context, string, string) (addresses []netip.Addr, _ error) {
				for _, answer := range lookups[0] {
					addresses = append(addresses, netip.MustParseAddr(answer))
				}
				lookups = lookups[min(1, len(lookups)-1):]
				return addresses, nil
			},
			Dial: func(_ context.Context, network, address string) (net.Conn, error) {
				dialled.Store(address, true)
				return net.Dial(network, server.Listener.Addr().String())
			},
		}}
		head, err := remotes.Resolve(t.Context(), job.Source{Repo: address})
		if err != nil {
			return Checkout{}, err
		}
		return remotes.CheckOut(t.Context(), head, newPlace(t))
	}
	clone := func(address string, answers ...string) (Checkout, error) { return cloneAfter(address, answers) }

	// The name is looked up once for the refs and once for the fetch, and each connection goes where its own lookup said.
	got, err := cloneAfter("https://example.com/app", []string{public}, []string{public}, []string{"10.0.0.1"})
	if err != nil || got.Head.Commit != commit {
		t.Errorf("a public clone gave %+v (%v)", got, err)
	}
	if addresses := maps.Collect(dialled.Range); len(addresses) != 1 || addresses[public+":443"] == nil {
		t.Errorf("a public clone dialled %v", addresses)
	}
	_, err = cloneAfter("https://example.com/app", []string{public}, []string{"10.0.0.1"})
	if err == nil || !strings.Contains(err.Error(), "not a public address") || len(maps.Collect(dialled.Range)) != 1 {
		t.Errorf("a name that turned private gave %v, and dialled %v", err, maps.Collect(dialled.Range))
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

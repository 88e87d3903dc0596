package network

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/sandbox"
)

func destinations(t *testing.T, setting string) []config.Destination {
	var allow config.NetworkAllow
	testenv.Must(t, allow.UnmarshalText([]byte(setting)))
	return allow.Destinations
}

// serve returns the addresses that stand for the plan's, of which the first is the proxy's.
func serve(t *testing.T, plan Plan, env map[string]string, refused func(sandbox.Refusal)) (addresses []string) {
	var listeners []net.Listener
	for range plan.Listen() {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		testenv.Must(t, err)
		listeners = append(listeners, listener)
		addresses = append(addresses, listener.Addr().String())
	}
	plan.Serve(t.Context(), listeners, env, refused)
	return addresses
}

func get(t *testing.T, client *http.Client, address string) string {
	response, err := client.Get(address)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(body)))
}

func TestEachNamedHostGetsAnAddressOfItsOwn(t *testing.T) {
	plan := NewPlan(destinations(t, "a.test, b.test:5432, 61080, *.c.test, 192.0.2.1, https://A.test/path"), "")
	got := fmt.Sprint(plan.Listen(), plan.Hosts())
	want := "[127.0.0.1:61081 127.61.0.1:80 127.61.0.1:443 127.61.0.2:5432 127.0.0.1:61080]127.61.0.1 a.test\n127.61.0.2 b.test\n"
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// The user's own proxy stands for the internet here, so no name is looked up.
func TestAllowedHostsAreReachedThroughTheUsersProxy(t *testing.T) {
	usersProxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen := r.Method + " " + r.Host + " " + r.Header.Get("Proxy-Authorization")
		if r.Method != http.MethodConnect {
			fmt.Fprint(w, seen)
		} else if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n"+seen+"\n")
			_ = conn.Close()
		}
	}))
	defer usersProxy.Close()
	address := strings.Replace(usersProxy.URL, "//", "//me:pw@", 1)
	refused := make(chan sandbox.Refusal, 10)
	plan := NewPlan(destinations(t, "registry.test:443, *.cdn.test"), "")
	addresses := serve(t, plan, map[string]string{"HTTP_PROXY": address, "HTTPS_PROXY": address}, func(r sandbox.Refusal) { refused <- r })

	client := &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: addresses[0]})}}
	if got := get(t, client, "http://a.cdn.test/file"); got != "200 GET a.cdn.test Basic bWU6cHc=" {
		t.Errorf("a host below the pattern gave %q", got)
	}
	for target, subject := range map[string]string{
		"http://cdn.test": "cdn.test", "https://notcdn.test": "notcdn.test", "http://registry.test": "registry.test",
		"https://a.cdn.test:8443": "a.cdn.test:8443", "http://[::1]:80": "localhost:80",
	} {
		get(t, client, target)
		if got := <-refused; got.Subject != subject {
			t.Errorf("%s was refused as %q, want %q", target, got.Subject, subject)
		}
	}
	direct, err := net.Dial("tcp", addresses[1])
	testenv.Must(t, err)
	defer direct.Close()
	if line, _ := bufio.NewReader(direct).ReadString('\n'); line != "CONNECT registry.test:443 Basic bWU6cHc=\n" {
		t.Errorf("a connection to the host's own address gave %q", line)
	}
}

func TestAPatternLeadsNeitherToThisMachineNorToItsLink(t *testing.T) {
	d := dialer{allowed: destinations(t, "*, 8080")}
	for address, want := range map[string]bool{
		"192.0.2.1:443": true, "10.0.0.1:443": true, "127.0.0.1:8080": true,
		"127.0.0.1:443": false, "[::ffff:127.0.0.2]:443": false, "0.0.0.0:443": false, "169.254.0.1:80": false, "[fe80::1]:80": false,
	} {
		if got := d.mayReach(netip.MustParseAddrPort(address)); got != want {
			t.Errorf("%s may be reached: %v", address, got)
		}
	}
}

func TestGosRelayFollowsRedirectsAndKeepsTheLogin(t *testing.T) {
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "a large module") }))
	defer storage.Close()
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password == "the-secret" {
			http.Redirect(w, r, storage.URL, http.StatusFound)
		}
	}))
	defer registry.Close()
	plan := NewPlan(nil, strings.Replace(registry.URL, "//", "//me:the-secret@", 1)+"/go,direct")
	if got, want := plan.Env()["GOPROXY"], "http://127.0.0.1:61080/go/0|"+registry.URL+"/go,direct"; got != want {
		t.Errorf("GOPROXY is %q, want %q", got, want)
	}
	relay := "http://" + serve(t, plan, nil, nil)[0]
	for path, want := range map[string]string{
		"/go/0/example.com/!big/@v/v1.0.0+incompatible.zip": "200 a large module",
		"/go/0/sumdb/sums.test/lookup/example.com/a@v1.0.0": "200 a large module",
		"/go/0/%2e%2e/admin/@v/list":                        "404 404 page not found",
		"/go/0/admin/users":                                 "404 404 page not found",
		"/go/1/example.com/a/@v/list":                       "404 404 page not found",
	} {
		if got := get(t, http.DefaultClient, relay+path); got != want {
			t.Errorf("%s gave %q, want %q", path, got, want)
		}
	}
}

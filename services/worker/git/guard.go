package git

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Guard keeps git from the operator's own network when no list says which repositories are allowed.
type Guard struct {
	Resolve func(ctx context.Context, network, host string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
}

// SystemGuard uses the real network.
func SystemGuard() Guard {
	return Guard{Resolve: net.DefaultResolver.LookupNetIP, Dial: new(net.Dialer).DialContext}
}

var errNotPublic = errors.New("is not a public address: have the repository added to SHIM_ALLOWED_REPOS")

// specialRanges are not public, although package netip takes them for global. Some carry an IPv4 address inside an IPv6 one.
var specialRanges = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),        // this network
	netip.MustParsePrefix("100.64.0.0/10"),    // carrier-grade NAT
	netip.MustParsePrefix("168.63.129.16/32"), // Azure's host services
	netip.MustParsePrefix("192.0.0.0/24"),     // IETF protocol assignments
	netip.MustParsePrefix("198.18.0.0/15"),    // benchmarking
	netip.MustParsePrefix("240.0.0.0/4"),      // reserved
	netip.MustParsePrefix("::/3"),             // reserved, with NAT64
	netip.MustParsePrefix("2001::/32"),        // Teredo
	netip.MustParsePrefix("2002::/16"),        // 6to4
	netip.MustParsePrefix("fec0::/10"),        // site-local
}

func isPublic(address netip.Addr) bool {
	address = address.Unmap().WithZone("")
	isSpecial := slices.ContainsFunc(specialRanges, func(special netip.Prefix) bool { return special.Contains(address) })
	return address.IsGlobalUnicast() && !address.IsPrivate() && !isSpecial
}

// check returns a host's addresses, if all of them are public.
func (g Guard) check(ctx context.Context, host string) ([]netip.Addr, error) {
	addresses, err := g.Resolve(ctx, "ip", host)
	if err == nil && slices.ContainsFunc(addresses, func(a netip.Addr) bool { return !isPublic(a) }) {
		return nil, fmt.Errorf("%s %w", host, errNotPublic)
	}
	return addresses, err
}

// open starts a proxy that leads only to addresses that it has checked. Left to itself, git would look
// the name up again, and might be told another address. git-lfs asks it for other hosts too.
func (g Guard) open(ctx context.Context, host string) (proxyURL string, closeProxy func(), err error) {
	checked, err := g.check(ctx, host)
	if err != nil {
		return "", nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	connect := func(w http.ResponseWriter, r *http.Request) {
		addresses := checked
		if !strings.EqualFold(r.URL.Hostname(), host) {
			addresses, _ = g.check(ctx, r.URL.Hostname()) // none, if it fails
		}
		if r.Method != http.MethodConnect || len(addresses) == 0 {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		remote, err := g.dialAny(ctx, addresses, r.URL.Port())
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		splice(w, remote)
	}
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(connect)}
	go func() { _ = server.Serve(listener) }() // it returns when it is closed
	return "http://" + listener.Addr().String(), func() { _ = server.Close() }, nil
}

// dialPublic connects to a host only at addresses that it has checked.
func (g Guard) dialPublic(ctx context.Context, _, hostAndPort string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(hostAndPort)
	if err != nil {
		return nil, err
	}
	addresses, err := g.check(ctx, host)
	if err != nil {
		return nil, err
	}
	return g.dialAny(ctx, addresses, port)
}

// dialAny connects to the first of the addresses that answers.
func (g Guard) dialAny(ctx context.Context, addresses []netip.Addr, port string) (conn net.Conn, err error) {
	err = errors.New("the host has no address")
	for _, address := range addresses {
		if conn, err = g.Dial(ctx, "tcp", net.JoinHostPort(address.Unmap().String(), port)); err == nil {
			break
		}
	}
	return conn, err
}

// splice answers a CONNECT. When either side fails, git says so.
func splice(w http.ResponseWriter, remote net.Conn) {
	defer remote.Close()
	local, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	go func() {
		defer local.Close()
		_, _ = io.Copy(local, io.MultiReader(strings.NewReader("HTTP/1.1 200 OK\r\n\r\n"), remote))
	}()
	_, _ = io.Copy(remote, local)
}

package network

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/egress"
)

const dialTimeout = 30 * time.Second

// dialer makes the connections outside the sandbox.
type dialer struct {
	env     map[string]string
	allowed []config.Destination
}

// tunnel connects to an allowed destination, through the user's own proxy if they have one for it.
func (d dialer) tunnel(ctx context.Context, to config.Destination) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	proxy, err := egress.ProxyFunc(d.env)(&url.URL{Scheme: "https", Host: to.Address()})
	if err != nil {
		return nil, errBadProxy
	}
	if proxy == nil {
		return d.dialChecked(ctx, "tcp", to.Address())
	}
	conn, err := d.dialProxy(ctx, proxy)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	tunnel, err := askForTunnel(conn, proxy, to.Address())
	if err != nil {
		_ = conn.Close()
	}
	return tunnel, err
}

// errBadProxy does not quote the address, which may hold a password.
var errBadProxy = errors.New("HTTPS_PROXY must be an http or https address")

func (d dialer) dialProxy(ctx context.Context, proxy *url.URL) (net.Conn, error) {
	address := net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), proxy.Scheme))
	switch proxy.Scheme {
	case "http":
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	case "https":
		return (&tls.Dialer{Config: egress.Transport(d.env).TLSClientConfig}).DialContext(ctx, "tcp", address)
	}
	return nil, errBadProxy
}

func askForTunnel(conn net.Conn, proxy *url.URL, address string) (net.Conn, error) {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if proxy.User != nil {
		password, _ := proxy.User.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(proxy.User.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	reader := bufio.NewReader(conn)
	response, err := http.ReadResponse(reader, request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("your proxy answered %s for %s", response.Status, address)
	}
	return bufferedConn{Conn: conn, reader: reader}, nil
}

// bufferedConn keeps what a server has sent right after the proxy's response.
type bufferedConn struct {
	net.Conn
	reader io.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// dialChecked keeps a pattern from leading to this machine or to a cloud's metadata, since anybody can give a name such an address.
func (d dialer) dialChecked(ctx context.Context, network, address string) (net.Conn, error) {
	isNamed := slices.ContainsFunc(d.allowed, func(allowed config.Destination) bool {
		return strings.EqualFold(allowed.Address(), address)
	})
	if isNamed {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	checking := net.Dialer{Control: func(_, resolved string, _ syscall.RawConn) error {
		to, err := netip.ParseAddrPort(resolved)
		if err != nil || d.mayReach(to) {
			return err
		}
		return fmt.Errorf("%s is this machine or its link, which no pattern in SHIM_NETWORK_ALLOW covers", to.Addr())
	}}
	return checking.DialContext(ctx, network, address)
}

func (d dialer) mayReach(to netip.AddrPort) bool {
	host := to.Addr().Unmap().WithZone("")
	if host.IsLoopback() && slices.Contains(d.allowed, config.Destination{Host: config.Localhost, Port: to.Port()}) {
		return true
	}
	own, _ := net.InterfaceAddrs() // Without them, the loopback is still refused.
	isOwn := slices.ContainsFunc(own, func(address net.Addr) bool { return strings.HasPrefix(address.String(), host.String()+"/") })
	return host.IsGlobalUnicast() && !isOwn
}

// Package network is a sandbox's only way out. The sandbox has a loopback of its own, on which the worker listens:
//
//   - on each allowed port of this machine, which is then at the same address as outside;
//   - on an address for each allowed host, which the sandbox's /etc/hosts names, so that a program needs no proxy;
//   - as an HTTP proxy, which serves patterns and addresses too, and learns the names of the hosts that it refuses;
//   - as a Go module proxy, which follows the redirects with which the real one sends large modules from another host.
package network

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/egress"
)

// firstProxyPort lies above those that Linux hands out by itself.
const firstProxyPort = 61080

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// Plan says what one sandbox may reach, and where it finds that.
type Plan struct {
	allowed []config.Destination
	proxy   netip.AddrPort
	// forwards have the listeners after the proxy's.
	forwards []forward
	// goProxies are the addresses in GOPROXY, and goProxy is its value in the sandbox.
	goProxies []string
	goProxy   string
}

type forward struct {
	from netip.AddrPort
	to   config.Destination
}

// NewPlan takes the user's GOPROXY, or "" to leave that alone.
func NewPlan(allowed []config.Destination, goProxy string) Plan {
	p := Plan{allowed: allowed}
	addresses := map[string]netip.Addr{config.Localhost: loopback}
	next := netip.AddrFrom4([4]byte{127, 61, 0, 1})
	for _, destination := range allowed {
		_, err := netip.ParseAddr(destination.Host)
		isAddress := err == nil
		isForwarded := slices.ContainsFunc(p.forwards, func(f forward) bool { return f.to == destination })
		if destination.IsPattern() || isAddress || isForwarded {
			continue
		}
		if !addresses[destination.Host].IsValid() {
			addresses[destination.Host] = next
			next = next.Next()
		}
		p.forwards = append(p.forwards, forward{from: netip.AddrPortFrom(addresses[destination.Host], destination.Port), to: destination})
	}
	port := uint16(firstProxyPort)
	for slices.Contains(allowed, config.Destination{Host: config.Localhost, Port: port}) {
		port++
	}
	p.proxy = netip.AddrPortFrom(loopback, port)
	p.relayGoProxies(goProxy)
	return p
}

// Listen returns the addresses on which the sandbox must give Serve a listener.
func (p Plan) Listen() []netip.AddrPort {
	addresses := []netip.AddrPort{p.proxy}
	for _, f := range p.forwards {
		addresses = append(addresses, f.from)
	}
	return addresses
}

// Hosts returns the lines to put first in the sandbox's /etc/hosts.
func (p Plan) Hosts() string {
	var lines []string
	for _, f := range p.forwards {
		if line := fmt.Sprintln(f.from.Addr(), f.to.Host); f.to.Host != config.Localhost && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "")
}

// Env returns the variables to lay over the commands'. An empty value takes one out.
func (p Plan) Env() map[string]string {
	env := map[string]string{}
	for _, name := range egress.ProxyVariables() {
		switch strings.ToUpper(name) {
		case "NO_PROXY":
			env[name] = "localhost,.localhost,127.0.0.1,0.0.0.0,::1"
		case "ALL_PROXY":
			env[name] = ""
		default:
			env[name] = "http://" + p.proxy.String()
		}
	}
	if p.goProxy != "" {
		env["GOPROXY"] = p.goProxy
	}
	return env
}

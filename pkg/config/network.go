package config

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// maxDestinations bounds SHIM_NETWORK_ALLOW, since a sandbox listens for each destination.
const maxDestinations = 200

// Localhost is the Host of a Destination on this machine's loopback.
const Localhost = "localhost"

// Destination is a host and a port that commands may reach.
type Destination struct {
	// Host is a name in lower case, an address, "*.DOMAIN" for all names below a domain, or "*" for all hosts.
	Host string
	Port uint16
}

// String returns the destination as an item of SHIM_NETWORK_ALLOW.
func (d Destination) String() string {
	if d.Host != Localhost && (d.Port == httpPort || d.Port == httpsPort) && !strings.Contains(d.Host, ":") {
		return d.Host
	}
	return d.Address()
}

// Address returns HOST:PORT.
func (d Destination) Address() string { return net.JoinHostPort(d.Host, strconv.Itoa(int(d.Port))) }

// IsPattern reports whether the destination stands for many hosts.
func (d Destination) IsPattern() bool { return strings.HasPrefix(d.Host, "*") }

// Covers reports whether allowing d allows another destination. No pattern covers this machine.
func (d Destination) Covers(other Destination) bool {
	if !d.IsPattern() {
		return d == other
	}
	return d.Port == other.Port && other.Host != Localhost && strings.HasSuffix(other.Host, d.Host[1:])
}

const (
	httpPort  = 80
	httpsPort = 443
	// maxHostBytes is the limit of DNS.
	maxHostBytes = 253
)

var hostPattern = regexp.MustCompile(`^(\*|(\*\.)?[a-z0-9_.-]*[a-z][a-z0-9_-]*)$`)

// ParseDestinations reads HOST, HOST:PORT, a URL, or a port of this machine. A host without a port has those of HTTP and HTTPS.
func ParseDestinations(text string) ([]Destination, error) {
	host, ports := splitDestination(strings.ToLower(text))
	host = strings.TrimSuffix(host, ".")
	address, err := netip.ParseAddr(host)
	if err != nil && (len(host) > maxHostBytes || !hostPattern.MatchString(host)) {
		return nil, fmt.Errorf("%q is no host: use a name such as example.com or *.example.com, with :PORT if need be", host)
	}
	if address.Unmap().IsLoopback() || address.Unmap().IsUnspecified() {
		host = Localhost
	}
	if len(ports) == 0 && host == Localhost {
		return nil, fmt.Errorf("%q needs a port, as in localhost:5432", text)
	}
	if len(ports) == 0 {
		return []Destination{{Host: host, Port: httpPort}, {Host: host, Port: httpsPort}}, nil
	}
	port, err := strconv.ParseUint(ports[0], 10, 16)
	if err != nil || port == 0 {
		return nil, fmt.Errorf("%q is no port: use a number from 1 to 65535", ports[0])
	}
	return []Destination{{Host: host, Port: uint16(port)}}, nil
}

// splitDestination returns one port or none.
func splitDestination(text string) (host string, ports []string) {
	if parsed, err := url.Parse(text); err == nil && parsed.Host != "" {
		switch {
		case parsed.Port() != "":
			return parsed.Hostname(), []string{parsed.Port()}
		case parsed.Scheme == "http":
			return parsed.Hostname(), []string{strconv.Itoa(httpPort)}
		}
		return parsed.Hostname(), []string{strconv.Itoa(httpsPort)}
	}
	if host, port, err := net.SplitHostPort(text); err == nil {
		if host == "" {
			host = Localhost
		}
		return host, []string{port}
	}
	if _, err := strconv.Atoi(text); err == nil {
		return Localhost, []string{text}
	}
	return strings.Trim(text, "[]"), nil
}

// NetworkAllow is the value of SHIM_NETWORK_ALLOW.
type NetworkAllow struct {
	Destinations []Destination
	// NoRegistries is set by the item "none".
	NoRegistries bool
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *NetworkAllow) UnmarshalText(text []byte) error {
	var items List
	if err := items.UnmarshalText(text); err != nil {
		return err
	}
	if len(items) > maxDestinations {
		return fmt.Errorf("it has %d items, and the limit is %d: use patterns such as *.example.com", len(items), maxDestinations)
	}
	for _, item := range items {
		if strings.EqualFold(item, "none") {
			n.NoRegistries = true
			continue
		}
		destinations, err := ParseDestinations(item)
		if err != nil {
			return err
		}
		n.Destinations = append(n.Destinations, destinations...)
	}
	return nil
}

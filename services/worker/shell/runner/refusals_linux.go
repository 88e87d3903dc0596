package runner

import (
	"bytes"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// maxRefusals bounds those that one turn reports.
const maxRefusals = 20

// refusals works out what the sandbox has kept commands from. The kernel does not say that of files, so it goes by the
// commands' own complaints, and checks them against the view. It is safe for concurrent use.
type refusals struct {
	spec   Spec
	report func(sandbox.Refusal)

	mu       sync.Mutex
	reported []sandbox.Refusal
	// untold are those that the agent has yet to hear of.
	untold []sandbox.Refusal
}

func newRefusals(spec Spec, report func(sandbox.Refusal)) *refusals {
	return &refusals{spec: spec, report: report}
}

func (r *refusals) add(refusal sandbox.Refusal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.untold) < maxRefusals && !slices.Contains(r.untold, refusal) {
		r.untold = append(r.untold, refusal)
	}
	if len(r.reported) < maxRefusals && !slices.Contains(r.reported, refusal) {
		r.reported = append(r.reported, refusal)
		r.report(refusal)
	}
}

func (r *refusals) takeUntold() []sandbox.Refusal {
	r.mu.Lock()
	defer r.mu.Unlock()
	untold := r.untold
	r.untold = nil
	return untold
}

// systemSocket matches the sockets that the C library tries by itself, and does well without.
var systemSocket = regexp.MustCompile(`/(nscd|systemd|sss|avahi-daemon|winbindd?)/|^/dev/log$`)

func (r *refusals) onSocket(path string) {
	if filepath.IsAbs(path) && !systemSocket.MatchString(path) {
		r.add(sandbox.Refusal{Action: sandbox.Connect, Subject: path})
	}
}

func (r *refusals) onTCP(destination netip.AddrPort) {
	const dnsPort = 53
	host := destination.Addr()
	port := destination.Port()
	switch {
	case port == dnsPort:
	case !host.IsLoopback() && !host.IsUnspecified():
		r.add(sandbox.Refusal{Action: sandbox.Reach, Subject: destination.String()})
	case slices.Contains(r.spec.MachinePorts, port) && !slices.Contains(ListeningPorts(), port):
		r.add(sandbox.Refusal{Action: sandbox.Reach, Subject: config.Destination{Host: config.Localhost, Port: port}.Address()})
	}
}

var listeningSocket = regexp.MustCompile(`(?m)^ *\d+: [0-9A-F]+:([0-9A-F]{4}) [0-9A-F:]+ 0A `)

// ListeningPorts returns the TCP ports on which something listens in this process's network.
func ListeningPorts() []uint16 {
	var ports []uint16
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		sockets, _ := os.ReadFile(table) // A machine may have no IPv6.
		for _, match := range listeningSocket.FindAllSubmatch(sockets, -1) {
			port, _ := strconv.ParseUint(string(match[1]), 16, 16)
			ports = append(ports, uint16(port))
		}
	}
	return ports
}

// These are parts of the messages of the C library, Go, Node, npm, pip and Java. They lack a first letter whose case varies.
var (
	// Node's recursive mkdir reports a read-only folder as a missing one.
	writeFailures = []string{"ead-only file system", "EROFS", "evice or resource busy", "EBUSY", "no such file or directory, mkdir"}
	readFailures  = []string{"ermission denied", "EACCES"}
	loginFailures = []string{"E401", "ENEEDAUTH", "401 Unauthorized", "401 Error"}
	hostFailures  = []string{"not resolve host", "EAI_AGAIN", "ENOTFOUND", "UnknownHostException"}

	allFailures = slices.Concat(writeFailures, readFailures, loginFailures, hostFailures)
	unknownHost = regexp.MustCompile(
		`(?:resolve host(?:name)?:?|getaddrinfo (?:EAI_AGAIN|ENOTFOUND)|UnknownHostException:) ([\w-]+\.[\w.-]+)`)
	// pathInMessage matches a quoted text, or a word with a slash.
	pathInMessage = regexp.MustCompile(`'([^']+)'|"([^"]+)"|‘([^’]+)’|([^\s'"‘(]*/[^\s'"]*[^\s'":,)])`)
)

func mentionsFailure(line []byte) bool {
	return slices.ContainsFunc(allFailures, func(part string) bool { return bytes.Contains(line, []byte(part)) })
}

// onOutput takes a line of a command that began in dir.
func (r *refusals) onOutput(line, dir string) {
	mentions := func(parts []string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(line, part) })
	}
	switch {
	case mentions(writeFailures):
		// A shell's message begins with the shell's own path, and ends with the one that it could not write.
		for _, path := range slices.Backward(pathsIn(line, dir)) {
			if sandbox.IsReadOnly(path) && !isProgram(path) {
				r.add(sandbox.Refusal{Action: sandbox.Write, Subject: config.RealPath(path)})
				return
			}
		}
	case mentions(readFailures):
		for _, path := range pathsIn(line, dir) {
			if liesIn(r.spec.View.Hide, path) && !isReachable(path) {
				r.add(sandbox.Refusal{Action: sandbox.Read, Subject: path, IsFinal: liesIn(r.spec.Secrets, path)})
			}
		}
	case mentions(loginFailures):
		for _, path := range r.spec.RegistryLogins {
			r.add(sandbox.Refusal{Action: sandbox.Read, Subject: path})
		}
	default:
		if match := unknownHost.FindStringSubmatch(line); match != nil {
			r.add(sandbox.Refusal{Action: sandbox.Reach, Subject: match[1]})
		}
	}
}

func liesIn(dirs []string, path string) bool {
	return config.ContainsAny(dirs, config.RealPath(path))
}

// isReachable tells what the view shows inside a hidden folder, such as a private workspace, from what it hides.
func isReachable(path string) bool {
	info, err := os.Stat(sandbox.Grantable(path))
	return err == nil && info.Mode()&0o400 != 0
}

func pathsIn(line, dir string) []string {
	var paths []string
	for _, match := range pathInMessage.FindAllStringSubmatch(line, -1) {
		path := strings.Join(match[1:], "")
		if strings.HasPrefix(line, "{") && !filepath.IsAbs(path) {
			continue // In JSON, every word is in quotes.
		}
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		paths = append(paths, filepath.Clean(path))
	}
	return paths
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o100 != 0 && filepath.Base(filepath.Dir(path)) == "bin"
}

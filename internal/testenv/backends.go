package testenv

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
)

// Password guards the Redis and NATS servers that are started here.
const Password = "test-password"

// Redis starts a Redis as the docs ask for it, and returns it with its URL.
func Redis(t T, extraArgs ...string) (*Server, string) {
	address := FreeAddress()
	_, port, _ := net.SplitHostPort(address)
	args := []string{"--bind", "127.0.0.1", "--port", port, "--dir", Dir(t), "--requirepass", Password, "--save", "", "--appendonly", "yes", "--appendfsync", "always"}
	return Start(t, Server{Address: address, Path: Program(t, "redis-server"), Args: append(args, extraArgs...)}), "redis://:" + Password + "@" + address
}

// NATS starts a NATS server as the docs ask for it, and returns it with its URL.
func NATS(t T, extraJetStream ...string) (*Server, string) { return startNATS(t, "", extraJetStream) }

func startNATS(t T, extra string, extraJetStream []string) (*Server, string) {
	address := FreeAddress()
	dir := Dir(t)
	file := filepath.Join(dir, "nats.conf")
	Write(t, file, fmt.Sprintf("listen: %q\njetstream { store_dir: %q, sync_interval: always\n%s }\nauthorization { user: agentshim, password: %q }\n",
		address, dir, strings.Join(extraJetStream, "\n"), Password)+extra)
	return Start(t, Server{Address: address, Path: Program(t, "nats-server"), Args: []string{"-c", file}}), "nats://agentshim:" + Password + "@" + address
}

// NATSCluster starts three NATS servers as one cluster. Clients are to use only the addresses that they are given.
func NATSCluster(t T) (servers []*Server) {
	routes := []string{FreeAddress(), FreeAddress(), FreeAddress()}
	for i, route := range routes {
		server, _ := startNATS(t, fmt.Sprintf("server_name: n%d\ncluster { name: test, listen: %q, no_advertise: true, routes: [\"nats://%s\"] }", i, route, strings.Join(routes, `", "nats://`)), nil)
		servers = append(servers, server)
	}
	return servers
}

package testenv

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
)

// Password is the password of every Redis and NATS server that this package starts.
const Password = "test-password"

// Redis starts a Redis with the settings that the docs recommend, and returns it with its URL.
func Redis(t T, extraArgs ...string) (*Server, string) {
	address := FreeAddress()
	_, port, _ := net.SplitHostPort(address)
	args := []string{
		"--bind", "127.0.0.1",
		"--port", port,
		"--dir", Dir(t),
		"--requirepass", Password,
		"--save", "",
		"--appendonly", "yes",
		"--appendfsync", "always",
	}
	server := Start(t, Server{Address: address, Path: Program(t, "redis-server"), Args: append(args, extraArgs...)})
	return server, "redis://:" + Password + "@" + address
}

// natsConfig takes the address, the store's folder, more JetStream settings, the password, and more top-level settings.
const natsConfig = `listen: %q
jetstream { store_dir: %q, sync_interval: always
%s }
authorization { user: agentshim, password: %q }
%s`

// NATS starts a NATS server with the settings that the docs recommend, and returns it with its URL.
// Each of extraJetStream is a line for the config's jetstream block.
func NATS(t T, extraJetStream ...string) (*Server, string) {
	server := startNATS(t, strings.Join(extraJetStream, "\n"), "")
	return server, "nats://agentshim:" + Password + "@" + server.Address
}

// NATSCluster starts three NATS servers as one cluster. The servers do not advertise each other,
// so a client uses only the addresses that the test gives it.
func NATSCluster(t T) []*Server {
	const clusterConfig = `server_name: n%d
cluster { name: test, listen: %q, no_advertise: true, routes: ["nats://%s"] }`
	routes := []string{FreeAddress(), FreeAddress(), FreeAddress()}
	var servers []*Server
	for i, route := range routes {
		config := fmt.Sprintf(clusterConfig, i, route, strings.Join(routes, `", "nats://`))
		servers = append(servers, startNATS(t, "", config))
	}
	return servers
}

func startNATS(t T, jetStreamConfig, topLevelConfig string) *Server {
	address := FreeAddress()
	dir := Dir(t)
	file := filepath.Join(dir, "nats.conf")
	Write(t, file, fmt.Sprintf(natsConfig, address, dir, jetStreamConfig, Password, topLevelConfig))
	return Start(t, Server{Address: address, Path: Program(t, "nats-server"), Args: []string{"-c", file}})
}

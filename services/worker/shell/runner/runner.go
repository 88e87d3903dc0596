// Package runner is the programs that carry a command from a CLI into its sandbox. All are this same binary.
//
// The client is what the CLI runs in the place of a command. It hands its arguments and its standard streams to the server,
// and exits as the command does. The server is the first process of the sandbox, and starts all of one turn's commands,
// so that they share a loopback and a /tmp, and end together.
//
//	worker
//	├── reaper
//	│   └── CLI
//	│       └── client ──┐  the worker accepts this connection, and passes it on
//	└── parent           │
//	    └── server ◀─────┘
//	        └── command
//
// Like package process, this one imports little, so that the programs start before the binary's other packages initialize.
package runner

import (
	"net/netip"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/sandbox"
)

const (
	// ClientName is the name that a link to this binary must have to act as the client.
	ClientName = "agentshim-shell"
	// SocketName is that of the worker's socket, which must lie beside the link.
	SocketName = "socket"
)

// Spec describes a sandbox to its server.
type Spec struct {
	View       sandbox.View   `json:"view"`
	Permission job.Permission `json:"permission"`
	// Home is the user's.
	Home string `json:"home"`
	// Secrets are those of the hidden paths that no setting shows.
	Secrets []string `json:"secrets"`
	// Listen are addresses on the sandbox's loopback, on which the worker is going to accept connections.
	Listen []netip.AddrPort `json:"listen"`
	// Env is laid over each command's environment. An empty value takes a variable out.
	Env map[string]string `json:"env"`
	// RegistryLogins are the files that View shows without their credentials, and that may be why a registry refuses a command.
	RegistryLogins []string `json:"registryLogins"`
	// MachinePorts are those on which something listens outside. Only for them is a failed connection a refusal.
	MachinePorts []uint16 `json:"machinePorts"`
}

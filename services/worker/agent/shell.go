package agent

import (
	"slices"

	"al.essio.dev/pkg/shellescape"

	"github.com/agentshim/agentshim/pkg/config"
)

// Shell is the worker's sandbox for the commands of a CLI that is not confined itself. Its methods work only during a turn.
type Shell interface {
	// Program returns the path of a program that runs its arguments as a command in the sandbox.
	Program() string
	// Temp returns the commands' temporary folder.
	Temp() string
	// CheckRead and CheckWrite hold the CLI's own tools to the sandbox's rules. The error is a sentence for the model.
	// The worker gives it to the caller too.
	CheckRead(path string) error
	CheckWrite(path string) error
}

// Rules say what the agent of a CLI that is not confined may reach. All paths are real ones.
type Rules struct {
	// Top is the top of the repository that the working directory lies in, if any.
	Top string
	// Write may be changed. It is empty under the permission read.
	Write []string
	// Hide must not be read.
	Hide []string

	// The rest is set only for a CLI that has to use its own sandbox.

	// Protect must not be changed, although it lies in Write.
	Protect []string
	// Remove must not exist, and cannot be protected. The worker removes what a turn has made there.
	Remove []string
	// Temp may be changed under any permission.
	Temp  string
	Reach []config.Destination
	// Env is for the commands. An empty value takes a variable out.
	Env map[string]string
}

// Hosts returns the names in Reach. The CLIs' own sandboxes take no ports.
func (r Rules) Hosts() []string {
	var hosts []string
	for _, destination := range r.Reach {
		if !slices.Contains(hosts, destination.Host) {
			hosts = append(hosts, destination.Host)
		}
	}
	return hosts
}

// ShellScript returns a script for /bin/sh, in which $sandbox is the Shell's program.
func (l Launch) ShellScript(body string) []byte {
	return []byte("#!/bin/sh\nsandbox=" + shellescape.Quote(l.Shell.Program()) + "\n" + body)
}

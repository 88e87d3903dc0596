// Package engine connects the user's commands to the local engine: the one agentshim process that holds a data folder, and
// serves the user's other programs on a Unix socket.
//
// Host is the engine's end of the socket. Transport is a client's end, which also starts an engine when none is running.
package engine

import (
	"errors"
	"path/filepath"

	"github.com/agentshim/agentshim/pkg/config"
)

// URL is the base URL for requests through a Transport, which ignores its host.
const URL = "http://localhost"

// Clients and engines of different releases meet on the socket, so these must not change.
const (
	controlPrefix = "/engine/"
	stopPath      = controlPrefix + "stop"
	statusPath    = controlPrefix + "status"
)

// ErrNotRunning means that no engine answers in the data folder.
var ErrNotRunning = errors.New("no engine is running")

// address says how to reach an engine. It is stored in the state folder, which agents cannot read.
type address struct {
	Socket string `json:"socket"`
	// Key authenticates clients, because a socket with a long path has to lie outside the state folder.
	Key string `json:"key"`
}

func addressFile(settings *config.Settings) string {
	return filepath.Join(settings.StateDir(), "engine.json")
}

// logFile holds the output of an engine that was started on demand.
func logFile(settings *config.Settings) string {
	return filepath.Join(settings.StateDir(), "engine.log")
}

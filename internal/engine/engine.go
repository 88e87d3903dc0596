// Package engine connects the user's commands to the local engine: the one agentshim process that holds a data folder, and
// serves the user's other programs on a Unix socket.
//
// Host is the engine's end of the socket. Transport is a client's end, which also starts an engine when none is running.
package engine

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"path/filepath"

	"github.com/agentshim/agentshim/pkg/config"
)

// URL is the base URL for requests through a Transport, which ignores its host.
const URL = "http://localhost"

// Clients and engines of different releases meet on the socket, so these must not change.
const (
	originHeader  = "Agentshim-Origin"
	versionHeader = "Agentshim-Version"
	// retryHeader on a response says that the engine has not acted on the request, and that the next engine should get it.
	retryHeader = "Agentshim-Leaving"
	stopPath    = "/engine/stop"
	statusPath  = "/engine/status"
)

// BrowserHeader marks a request that a client only passes on, and that has to show a sign-in of its own.
const BrowserHeader = "Agentshim-Browser"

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

// Origin is where a client's request comes from.
type Origin struct {
	Folder string `json:"folder"`
	// Environment is the client's allow-listed variables, as a JSON object.
	Environment json.RawMessage `json:"environment"`
	// Turn is the client's job.TurnVariable.
	Turn string `json:"turn,omitempty"`
}

// ReadOrigin reads a request's origin.
func ReadOrigin(header http.Header) (origin Origin, err error) {
	encoded, err := base64.StdEncoding.DecodeString(header.Get(originHeader))
	if err != nil || json.Unmarshal(encoded, &origin) != nil || !filepath.IsAbs(origin.Folder) {
		return origin, errors.New("the request does not say which folder it comes from")
	}
	return origin, nil
}

// Package engine is the way to the local engine: the one agentshim that has a data folder, and
// serves the user's other programs on a socket. host.go is the engine's side, dial.go a client's.
package engine

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"path/filepath"

	"github.com/agentshim/agentshim/pkg/config"
)

const (
	originHeader  = "Agentshim-Origin"
	versionHeader = "Agentshim-Version"
	// A response with leavingHeader says that the request was not looked at, and is for the next engine.
	leavingHeader = "Agentshim-Leaving"
	stopPath      = "/engine/stop"
	statusPath    = "/engine/status"
)

// BrowserHeader marks a request that a client only passes on, and that has to show a sign-in of its own.
const BrowserHeader = "Agentshim-Browser"

// address is how an engine is reached. It lies in the state folder, which agents are kept from.
type address struct {
	Socket string `json:"socket"`
	// Key is needed besides the socket, which may have to lie outside that folder.
	Key string `json:"key"`
}

func addressFile(settings *config.Settings) string {
	return filepath.Join(settings.StateDir(), "engine.json")
}

// LogFile holds what an engine that was started on demand has logged.
func LogFile(settings *config.Settings) string {
	return filepath.Join(settings.StateDir(), "engine.log")
}

// Status is an engine's account of itself.
type Status struct {
	PID     int    `json:"pid"`
	Version string `json:"version"`
	// OnDemand is false for `serve`, which stops only when it is signalled.
	OnDemand bool `json:"onDemand"`
	Busy     bool `json:"busy"`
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

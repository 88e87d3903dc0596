package api

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"path/filepath"
)

// The headers of the local engine's socket.
const (
	// OriginHeader holds an encoded Origin.
	OriginHeader = "Agentshim-Origin"
	// VersionHeader holds the client's version, so that an older engine can make way.
	VersionHeader = "Agentshim-Version"
	// LeavingHeader marks the response of an engine that is stopping. The request was not looked at, so send it to the next engine.
	LeavingHeader = "Agentshim-Leaving"
	// BrowserHeader marks a request that a client only relays for a browser, which has to sign in by itself.
	BrowserHeader = "Agentshim-Browser"
)

// Origin describes the local program that a request comes from.
type Origin struct {
	// Folder is the program's working directory.
	Folder string `json:"folder"`
	// Environment holds the program's allow-listed variables, as a JSON object.
	Environment json.RawMessage `json:"environment"`
	// Turn is the program's job.TurnVariable, which is set if an agent runs it.
	Turn string `json:"turn,omitempty"`
}

// Encode returns the value of OriginHeader.
func (o Origin) Encode() (string, error) {
	encoded, err := json.Marshal(o)
	return base64.StdEncoding.EncodeToString(encoded), err
}

// DecodeOrigin reads the value of OriginHeader.
func DecodeOrigin(header string) (Origin, error) {
	var origin Origin
	encoded, err := base64.StdEncoding.DecodeString(header)
	if err != nil || json.Unmarshal(encoded, &origin) != nil || !filepath.IsAbs(origin.Folder) {
		return Origin{}, errors.New("the request does not say which folder it comes from")
	}
	return origin, nil
}

// Package clis holds the one list of the CLI versions that agentshim is tested with.
package clis

import (
	_ "embed"
	"encoding/json"
)

//go:embed package.json
var manifest []byte

// Tested returns the tested version of an npm package, or "" if there is none.
func Tested(name string) string {
	var pinned struct {
		Dependencies map[string]string `json:"dependencies"`
	}
	_ = json.Unmarshal(manifest, &pinned) // npm reads the same file, and would have failed first
	return pinned.Dependencies[name]
}

// Package clis holds the CLI versions that agentshim is tested with.
package clis

import (
	_ "embed"
	"encoding/json"
)

var (
	//go:embed package.json
	newest []byte
	//go:embed previous/package.json
	previous []byte
)

// Tested returns the newest tested version of an npm package, or "" if there is none.
func Tested(name string) string { return pinned(newest, name) }

// IsTested reports whether that version of an npm package is one of the tested ones.
func IsTested(name, version string) bool {
	return version != "" && (version == pinned(newest, name) || version == pinned(previous, name))
}

// pinned returns the version that a package.json requires, or "".
func pinned(manifest []byte, name string) string {
	var parsed struct {
		Dependencies map[string]string `json:"dependencies"`
	}
	_ = json.Unmarshal(manifest, &parsed) // The tests install from the same file, so it is valid.
	return parsed.Dependencies[name]
}

package gitcmd

import (
	"slices"
	"strings"
)

// This file writes the parts of a config file, as git-config(1) describes it.

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// Quote writes a value, the name of a subsection, or a path on a line of its own, so that git reads it back unchanged.
func Quote(text string) string { return `"` + escaper.Replace(text) + `"` }

// ConfigSection returns a section of a config file as git writes it. Each key is followed by its value.
func ConfigSection(section, name string, keysAndValues ...string) string {
	text := "[" + section + "]\n"
	if name != "" {
		text = "[" + section + " " + Quote(name) + "]\n"
	}
	for pair := range slices.Chunk(keysAndValues, 2) {
		value := escaper.Replace(pair[1])
		if strings.ContainsAny(value, "#;\t\r") || value != strings.TrimSpace(value) {
			value = `"` + value + `"`
		}
		text += "\t" + pair[0] + " = " + value + "\n"
	}
	return text
}

// FormatConfig returns the start of a new repository's config, which says what hash it uses. core has further keys and values.
func FormatConfig(isSHA256 bool, core ...string) string {
	version := "0"
	extensions := ""
	if isSHA256 {
		version = "1"
		extensions = ConfigSection("extensions", "", "objectformat", "sha256")
	}
	return ConfigSection("core", "", append([]string{"repositoryformatversion", version}, core...)...) + extensions
}

// OriginConfig returns the remote origin as a clone has it, with any further keys and values.
func OriginConfig(address string, more ...string) string {
	return ConfigSection("remote", "origin", append([]string{"url", address, "fetch", "+refs/heads/*:refs/remotes/origin/*"}, more...)...)
}

// UpstreamConfig returns the section that makes a branch follow one of origin's.
func UpstreamConfig(branch, upstream string) string {
	return ConfigSection("branch", branch, "remote", "origin", "merge", "refs/heads/"+upstream)
}

package agenttest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// placeholderRoot stands in a transcript for Machine.Root.
const placeholderRoot = "/machine"

var uuidPattern = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// Log collects a transcript. It puts placeholders in place of what differs between two runs of an
// adapter: the folder that it runs in, and UUIDs, which are numbered in the order that they appear.
type Log struct {
	entries Transcript
	root    string
	uuids   []string
}

// Add appends an entry.
func (l *Log) Add(kind Kind, text string) {
	text = strings.ReplaceAll(text, l.root, placeholderRoot)
	text = uuidPattern.ReplaceAllStringFunc(text, func(uuid string) string {
		if !slices.Contains(l.uuids, uuid) {
			l.uuids = append(l.uuids, uuid)
		}
		return placeholderUUID(slices.Index(l.uuids, uuid))
	})
	for i, uuid := range l.uuids { // Gemini CLI ends a file's name with the start of a UUID.
		text = strings.ReplaceAll(text, "-"+uuid[:8]+".", "-"+placeholderUUID(i)[:8]+".")
	}
	l.entries = append(l.entries, Entry{Kind: kind, Text: text})
}

// expand undoes Add's replacements, so that a recorded line fits this run.
func (l *Log) expand(text string) string {
	for i, uuid := range l.uuids {
		text = strings.ReplaceAll(text, placeholderUUID(i), uuid)
	}
	return strings.ReplaceAll(text, placeholderRoot, l.root)
}

func placeholderUUID(index int) string {
	return fmt.Sprintf("%08d-0000-4000-8000-000000000000", index+1)
}

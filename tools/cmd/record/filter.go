package main

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/agenttest"
)

// filterFile lies beside an adapter's transcripts. It holds a filter as JSON, which may have comments.
const filterFile = "filter.jsonc"

// filter names what an adapter reads of its CLI's output. Nothing else is recorded, which keeps the
// vendors' prompts and tool descriptions, and most of what tells of this machine, out of the transcripts.
type filter struct {
	// Fields are the names of the JSON fields to keep, at any depth.
	Fields []string `json:"fields"`
	// Maps are the fields whose keys are data, such as the names of models. All their keys are kept.
	Maps []string `json:"maps"`
	// Except takes fields out of some lines after all.
	Except []exception `json:"except"`
	// Stderr matches the part of a line of stderr to keep. Without it, no line is kept.
	Stderr *regexp.Regexp `json:"stderr"`
	// Files are patterns for files of JSON lines in the CLI's home, each with what a line must match to be kept.
	Files map[string]*regexp.Regexp `json:"files"`
}

// exception names fields, each as "parent.field", that the adapter does not read in the lines that match.
type exception struct {
	Lines  *regexp.Regexp `json:"lines"`
	Fields []string       `json:"fields"`
}

func readFilter(path string) (*filter, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var f filter
	if err := agent.UnmarshalJSONC(content, &f); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &f, nil
}

// keepOfJSON returns a line of JSON with only the filter's fields, or "" if the line is not JSON.
func (f *filter) keepOfJSON(line []byte) string {
	value, err := agenttest.Decode(line)
	if err != nil || !json.Valid(line) {
		return ""
	}
	var unread []string
	for _, exception := range f.Except {
		if exception.Lines.Match(line) {
			unread = append(unread, exception.Fields...)
		}
	}
	f.prune(value, "", unread)
	return agenttest.Encode(value)
}

// prune deletes all other fields from the value of the field with that name. Nulls go too, since they decode as nothing.
func (f *filter) prune(value any, name string, unread []string) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			f.prune(element, name, unread)
		}
	case map[string]any:
		for key, field := range value {
			isNamed := slices.Contains(f.Fields, key) || slices.Contains(f.Maps, key) || slices.Contains(f.Maps, name)
			if !isNamed || field == nil || slices.Contains(unread, name+"."+key) {
				delete(value, key)
				continue
			}
			f.prune(field, key, unread)
		}
	}
}

// keepOfStderr returns the part of the text that the adapter reads, or "".
func (f *filter) keepOfStderr(text string) string {
	if f.Stderr == nil {
		return ""
	}
	return f.Stderr.FindString(text)
}

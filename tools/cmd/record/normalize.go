package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/agent/agenttest"
)

// placeholderTime lends its digits to every date and time, each of which keeps its own shape.
const placeholderTime = "2000-01-01T00:00:00.000000000"

var (
	timePattern = regexp.MustCompile(`\d{4}[-/]\d\d[-/]\d\d([T ]\d\d[:-]\d\d([:-]\d\d(\.\d{1,9})?)?)?`)
	// serialPattern matches the scripted model's random IDs, and the milliseconds since 1970 from which a CLI makes its own.
	serialPattern = regexp.MustCompile(`[A-Z2-7]{26}|[12]\d{12}`)
)

// normalize replaces what tells of this machine or of this moment. The log has already replaced its folder and the UUIDs.
func normalize(transcript agenttest.Transcript, modelAddress, installDir string) agenttest.Transcript {
	places := strings.NewReplacer(modelAddress, agenttest.ModelHost, installDir, "/clis")
	var serials []string
	renumber := func(serial string) string {
		if !slices.Contains(serials, serial) {
			serials = append(serials, serial)
		}
		return fmt.Sprint(slices.Index(serials, serial) + 1)
	}
	var normalized agenttest.Transcript
	for _, entry := range transcript {
		entry.Text = places.Replace(entry.Text)
		entry.Text = timePattern.ReplaceAllStringFunc(entry.Text, resetTime)
		entry.Text = serialPattern.ReplaceAllStringFunc(entry.Text, renumber)
		normalized = append(normalized, entry)
	}
	return normalized
}

func resetTime(written string) string {
	reset := []byte(written)
	for i, character := range reset {
		if '0' <= character && character <= '9' {
			reset[i] = placeholderTime[i]
		}
	}
	return string(reset)
}

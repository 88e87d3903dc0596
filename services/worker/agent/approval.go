package agent

import (
	"slices"
	"strings"
)

// Call is a tool call that the turn's permission refuses, and that the caller may allow all the same.
type Call struct {
	Tool string
	// Text says exactly what the call would do.
	Text string
	// Reads and Writes are the paths that the call touches, if it can do nothing else.
	Reads  []string
	Writes []string
}

// Decision is what has come of asking for approval.
type Decision struct {
	Allowed bool
	// Why is a sentence for the model. It is empty if the call is allowed, or if the caller could not be asked.
	Why string
}

// Ask puts a call to the caller, if there is one to ask.
func (t Turn) Ask(call Call) (Decision, error) {
	if t.Approve == nil {
		return Decision{}, nil
	}
	return t.Approve(call)
}

// DescribeEdit shows a change from one text to another, under a heading. It leaves out the lines that both begin and end with.
// Each line has a sign, so that no content can pass for a heading.
func DescribeEdit(heading, before, after string) string {
	removed := slices.Collect(strings.Lines(before))
	added := slices.Collect(strings.Lines(after))
	start := 0
	for start < min(len(removed), len(added)) && removed[start] == added[start] {
		start++
	}
	end := 0
	for start+end < min(len(removed), len(added)) && removed[len(removed)-1-end] == added[len(added)-1-end] {
		end++
	}
	const contextLines = 3
	var text strings.Builder
	text.WriteString(heading)
	write := func(sign string, lines []string) {
		for _, line := range lines {
			text.WriteString("\n" + sign + strings.TrimSuffix(line, "\n"))
		}
	}
	write(" ", removed[max(start-contextLines, 0):start])
	write("-", removed[start:len(removed)-end])
	write("+", added[start:len(added)-end])
	write(" ", removed[len(removed)-end:][:min(end, contextLines)])
	return text.String()
}

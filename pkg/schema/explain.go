package schema

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/agentshim/agentshim/pkg/job"
)

const (
	maxProblemsShown = 10
	maxProblemsMade  = 20_000
)

// unexplained is a mismatch that takes no memory.
var unexplained = &jsonschema.ValidationError{}

// explainer keeps the validator's tree of errors down to a few lines.
type explainer struct{ made int }

type problem struct {
	depth int
	text  string
}

// summary stands in an error in place of all its causes.
type summary struct {
	kind.Group
	problems []problem
}

// shorten keeps the deepest problems, since those above them mostly come from branches that were never meant.
func (e *explainer) shorten(mismatch *jsonschema.ValidationError, stopIfDue func()) *jsonschema.ValidationError {
	problems := e.collect(nil, mismatch, stopIfDue)
	if len(problems) == 0 {
		return unexplained
	}
	return &jsonschema.ValidationError{ErrorKind: &summary{problems: problems}}
}

func (e *explainer) collect(problems []problem, mismatch *jsonschema.ValidationError, stopIfDue func()) []problem {
	if shortened, ok := mismatch.ErrorKind.(*summary); ok {
		return keepDeepest(problems, shortened.problems...)
	}
	for _, cause := range mismatch.Causes {
		problems = e.collect(problems, cause, stopIfDue)
	}
	if mismatch.ErrorKind == nil || e.made >= maxProblemsMade || onlyGroups(mismatch) {
		return problems
	}
	stopIfDue()
	e.made++
	var place strings.Builder
	for _, name := range mismatch.InstanceLocation {
		place.WriteString("/" + job.CutChars(name, 64))
	}
	what := mismatch.ErrorKind.LocalizedString(message.NewPrinter(language.English))
	text := fmt.Sprintf("at '%s': %s", job.CutChars(place.String(), 400), job.OneLine(what, 400))
	return keepDeepest(problems, problem{depth: len(mismatch.InstanceLocation), text: text})
}

// onlyGroups reports whether an error says nothing that its causes do not.
func onlyGroups(mismatch *jsonschema.ValidationError) bool {
	switch mismatch.ErrorKind.(type) {
	case *kind.Group, *kind.Schema, *kind.Reference, *kind.AllOf:
		return true
	}
	return false
}

func keepDeepest(problems []problem, more ...problem) []problem {
	for _, each := range more {
		if !slices.Contains(problems, each) {
			problems = append(problems, each)
		}
	}
	slices.SortStableFunc(problems, func(a, b problem) int { return b.depth - a.depth })
	return problems[:min(len(problems), maxProblemsShown)]
}

// describe takes nil if the pass that was to explain a mismatch was given up.
func (e *explainer) describe(mismatch *jsonschema.ValidationError) error {
	var lines []string
	if mismatch != nil {
		for _, each := range e.collect(nil, mismatch, func() {}) {
			lines = append(lines, each.text)
		}
	}
	if len(lines) == 0 {
		return errors.New("it does not have the shape that the schema asks for")
	}
	return errors.New(job.OneLine(strings.Join(lines, "; "), 1000))
}

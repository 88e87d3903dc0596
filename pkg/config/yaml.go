package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/agentshim/agentshim/pkg/job"
)

const maxFileBytes = 16 << 20

// ReadYAML reads a file of ours, and then runs the checks of what it holds, which mark their errors with At.
// An error gives the line, and does not quote what may be a secret.
func ReadYAML(file string, into any, checks ...func() error) error {
	if info, err := os.Stat(file); err == nil && info.Size() > maxFileBytes {
		return fmt.Errorf("%s has more than %d MiB", file, maxFileBytes>>20)
	}
	text, err := ReadText(file)
	if err != nil {
		return err
	}
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return fmt.Errorf("%s is not UTF-8: save it as that", file)
	}
	top, err := parseYAML(text)
	if err != nil {
		return fmt.Errorf("%s, %s", file, cmp.Or(likelySlip(text), plainWords(err)))
	}
	if top == nil {
		return nil
	}
	if err := findSlips(top, reflect.TypeOf(into)); err != nil {
		return fmt.Errorf("%s, %w", file, err)
	}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("%s, %s", file, plainWords(err))
	}
	for _, check := range checks {
		if err := check(); err != nil {
			return fmt.Errorf("%s, line %d: %w", file, lineOf(top, err), err)
		}
	}
	return nil
}

// parseYAML returns the top of the text's one document, or nil if that is empty.
func parseYAML(text string) (top *yaml.Node, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for count := 0; ; count++ {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return top, nil
		}
		if err != nil {
			return nil, err
		}
		if len(document.Content) == 0 || isBlank(document.Content[0]) {
			continue
		}
		top = document.Content[0]
		if count > 0 {
			return nil, fmt.Errorf("line %d begins another document: remove the --- above it", top.Line)
		}
	}
}

// placedError is about one key or item of a file.
type placedError struct {
	error
	step string
}

func (e placedError) Unwrap() error { return e.error }

// At marks an error as being about the value under a key, or at an index. Marks nest as the values do. Nil stays nil.
func At[Step string | int](step Step, err error) error {
	if err == nil {
		return nil
	}
	return placedError{error: err, step: fmt.Sprint(step)}
}

// lineOf follows an error's marks as far as the file has them.
func lineOf(node *yaml.Node, err error) int {
	placed, ok := errors.AsType[placedError](err)
	if !ok {
		return node.Line
	}
	for i, child := range node.Content {
		if node.Kind == yaml.SequenceNode && fmt.Sprint(i) == placed.step {
			return lineOf(child, placed.error)
		}
		if node.Kind == yaml.MappingNode && i%2 == 0 && child.Value == placed.step {
			return lineOf(node.Content[i+1], placed.error)
		}
	}
	return node.Line
}

func plainWords(err error) string {
	message := unknownField.ReplaceAllString(strings.TrimPrefix(err.Error(), "yaml: "), `there is no key "$1": check its spelling`)
	message = wrongType.ReplaceAllString(message, "this value is of the wrong kind ($1): numbers, true and false go without quotes, and a list in [ ]")
	return job.OneLine(strings.TrimPrefix(message, "unmarshal errors:"), 1000)
}

// likelySlip names what editors and web pages leave in a file, and what the parser has no clear words for.
func likelySlip(text string) string {
	for i, line := range strings.Split(text, "\n") {
		switch {
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			return fmt.Sprintf("line %d is indented with a tab: use spaces", i+1)
		case strings.Contains(line, ":\u00a0"), strings.HasPrefix(strings.TrimLeft(line, " -"), "\u00a0"):
			return fmt.Sprintf("line %d has a no-break space: use a plain one", i+1)
		case strings.HasPrefix(line, "```"):
			return fmt.Sprintf("line %d is a Markdown fence: remove it", i+1)
		}
	}
	return ""
}

// The library's own words for these name our Go types, and quote the value.
var (
	unknownField = regexp.MustCompile(`field (.+) not found in type \S+`)
	wrongType    = regexp.MustCompile(`cannot unmarshal !!(\w+).* into \S+`)
)

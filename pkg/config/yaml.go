package config

import (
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

// ReadYAML decodes one of our YAML files strictly, and then runs the checks, which mark their errors with At.
// Its errors give the line. They quote no value, because that may be a secret.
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
	if err := decodeYAML(text, into, checks); err != nil {
		return fmt.Errorf("%s, %w", file, err)
	}
	return nil
}

func decodeYAML(text string, into any, checks []func() error) error {
	root, err := parseYAML(text)
	if err != nil {
		if cause := findPasteError(text); cause != nil {
			return cause
		}
		return reword(err)
	}
	if root == nil {
		return nil
	}
	if err := checkValues(root, reflect.TypeOf(into)); err != nil {
		return err
	}
	// Only a Decoder can refuse unknown keys, so the text is parsed again.
	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(into); err != nil {
		return reword(err)
	}
	for _, check := range checks {
		if err := check(); err != nil {
			return fmt.Errorf("line %d: %w", lineOf(root, err), err)
		}
	}
	return nil
}

// parseYAML returns the root of the text's only document, or nil if that is empty.
func parseYAML(text string) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var root *yaml.Node
	for count := 0; ; count++ {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return root, nil
		}
		if err != nil {
			return nil, err
		}
		if len(document.Content) == 0 || isBlank(document.Content[0]) {
			continue
		}
		root = document.Content[0]
		if count > 0 {
			return nil, fmt.Errorf("line %d begins another document: remove the --- above it", root.Line)
		}
	}
}

// pathError is an error about the value under one key or index.
type pathError struct {
	error
	step string
}

func (e pathError) Unwrap() error { return e.error }

// At marks an error as being about the value under a key or at an index, so that ReadYAML can give its line.
// Calls nest as the values do. If err is nil, At returns nil.
func At[Step string | int](step Step, err error) error {
	if err == nil {
		return nil
	}
	return pathError{error: err, step: fmt.Sprint(step)}
}

// lineOf follows an error's path from node for as long as the file has it, and returns the line where it ends.
func lineOf(node *yaml.Node, err error) int {
	marked, ok := errors.AsType[pathError](err)
	if !ok {
		return node.Line
	}
	for i, child := range node.Content {
		if node.Kind == yaml.SequenceNode && fmt.Sprint(i) == marked.step {
			return lineOf(child, marked.error)
		}
		if node.Kind == yaml.MappingNode && i%2 == 0 && child.Value == marked.step {
			return lineOf(node.Content[i+1], marked.error)
		}
	}
	return node.Line
}

var (
	unknownField = regexp.MustCompile(`field (.+) not found in type \S+`)
	wrongType    = regexp.MustCompile(`cannot unmarshal !!(\w+).* into \S+`)
)

// reword rewrites the library's errors, which name our Go types and quote the value.
func reword(err error) error {
	const wrongKind = "this value is of the wrong kind ($1): numbers, true and false go without quotes, and a list in [ ]"
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	message = strings.TrimPrefix(message, "unmarshal errors:")
	message = unknownField.ReplaceAllString(message, `there is no key "$1": check its spelling`)
	message = wrongType.ReplaceAllString(message, wrongKind)
	return errors.New(job.OneLine(message, 1000))
}

// findPasteError looks for what editors and web pages leave in a file, for which the parser's own errors are unclear.
func findPasteError(text string) error {
	for i, line := range strings.Split(text, "\n") {
		switch {
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			return fmt.Errorf("line %d is indented with a tab: use spaces", i+1)
		case strings.Contains(line, ":\u00a0"), strings.HasPrefix(strings.TrimLeft(line, " -"), "\u00a0"):
			return fmt.Errorf("line %d has a no-break space: use a plain one", i+1)
		case strings.HasPrefix(line, "```"):
			return fmt.Errorf("line %d is a Markdown fence: remove it", i+1)
		}
	}
	return nil
}

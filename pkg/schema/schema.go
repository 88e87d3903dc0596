// Package schema checks an agent's answer against a caller's JSON Schema, in bounded time and memory.
package schema

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/agentshim/agentshim/pkg/job"
)

const (
	maxBytes       = 64 << 10
	maxSchemaDepth = 64
	maxAnswerDepth = 256
	// The compiler's time grows with the square of the subschemas, and its memory with the paths that lead to each value.
	maxObjects   = 5000
	maxPathBytes = 4 << 20
	// maxPaths bounds the subschemas for one value: references that branch can double them at each step.
	maxPaths = 100_000
)

// Schema is safe for concurrent use.
type Schema struct {
	// Strict says that the vendors' own structured output accepts the schema. They refuse much of JSON Schema.
	Strict bool

	mu      sync.Mutex
	checker checker
}

// Compile loads nothing: a reference has to lead to a place in the schema itself. It refuses a schema that would take long.
func Compile(text string) (*Schema, error) {
	const name = "urn:agentshim:output-schema"
	document, err := readDocument(text)
	if err != nil {
		return nil, err
	}
	s := &Schema{Strict: fmt.Sprint(document["type"]) == "object" && isStrict(document)}
	regexps := &patterns{checker: &s.checker, compiled: map[string]*pattern{}}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(noLoader{})
	compiler.UseRegexpEngine(regexps.compile)
	if err := compiler.AddResource(name, document); err != nil {
		return nil, err
	}
	root, err := compiler.Compile(name)
	if regexps.err != nil {
		return nil, regexps.err
	}
	if err != nil {
		return nil, errors.New(job.OneLine(err.Error(), 1000))
	}
	budget := maxPaths
	if !fits(root, map[*jsonschema.Schema]bool{}, &budget) {
		return nil, fmt.Errorf("its references branch into more than %d paths", maxPaths)
	}
	s.checker.attach(root, subschemas(root))
	return s, nil
}

type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("references to other documents are not followed")
}

func readDocument(text string) (map[string]any, error) {
	if len(text) > maxBytes {
		return nil, fmt.Errorf("it has more than %d bytes", maxBytes)
	}
	value, err := decode(text, maxSchemaDepth)
	if err != nil && !errors.Is(err, errNotJSON) {
		return nil, err
	}
	document, isObject := value.(map[string]any)
	if !isObject {
		return nil, errors.New("it must be a JSON object")
	}
	var size documentSize
	size.add(document, 0)
	if size.objects > maxObjects {
		return nil, fmt.Errorf("it has more than %d objects and booleans", maxObjects)
	}
	if size.pathBytes > maxPathBytes {
		return nil, fmt.Errorf("the paths to its values come to more than %d MiB: use shorter names and ids", maxPathBytes>>20)
	}
	return document, nil
}

type documentSize struct{ objects, pathBytes int }

func (d *documentSize) add(value any, pathBytes int) {
	d.pathBytes += pathBytes
	switch value := value.(type) {
	case bool:
		d.objects++
	case []any:
		for _, item := range value {
			d.add(item, pathBytes+1)
		}
	case map[string]any:
		d.objects++
		for _, keyword := range []string{"$id", "id"} { // it is the base of each address below it
			id, _ := value[keyword].(string)
			pathBytes += len(id)
		}
		for name, field := range value {
			d.add(field, pathBytes+len(name)+1)
		}
	}
}

// strictKeywords are those that every vendor's structured output accepts.
var strictKeywords = []string{"type", "description", "title", "enum", "items", "properties", "required", "additionalProperties"}

func isStrict(value any) bool {
	node, _ := value.(map[string]any)
	for keyword := range node {
		if !slices.Contains(strictKeywords, keyword) {
			return false
		}
	}
	properties, _ := node["properties"].(map[string]any)
	required, _ := node["required"].([]any)
	switch fmt.Sprint(node["type"]) {
	case "object":
		for name, property := range properties {
			if !slices.Contains(required, any(name)) || !isStrict(property) {
				return false
			}
		}
		return node["additionalProperties"] == false && len(properties) > 0
	case "array":
		return isStrict(node["items"])
	}
	kind, _ := node["type"].(string)
	return slices.Contains([]string{"string", "number", "integer", "boolean"}, kind)
}

var fenced = regexp.MustCompile("(?s)```(?i:json)?\\s*\\n(.*?)\\n\\s*```")

// Check returns the JSON in an answer, or says what is wrong with it. Models like to put a fence or a sentence round it.
// It gives up with ErrTooCostly, or with the cause of ctx.
func (s *Schema) Check(ctx context.Context, answer string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	candidates := []string{answer}
	for _, block := range slices.Backward(fenced.FindAllStringSubmatch(answer, 20)) {
		candidates = append(candidates, block[1])
	}
	start := strings.IndexAny(answer, "{[")
	end := strings.LastIndexAny(answer, "}]")
	if start >= 0 && end > start {
		candidates = append(candidates, answer[start:end+1])
	}
	for _, candidate := range candidates {
		value, err := decode(candidate, maxAnswerDepth)
		if errors.Is(err, errNotJSON) {
			continue
		}
		if err == nil {
			err = s.checker.check(ctx, value)
		}
		if err != nil {
			return "", err
		}
		return strings.TrimSpace(candidate), nil
	}
	return "", errNotJSON
}

// Package schema holds an answer to a caller's JSON Schema.
package schema

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/agentshim/agentshim/pkg/job"
)

const (
	maxBytes = 64 << 10
	maxDepth = 64
	// maxPaths bounds the work of one check: references that branch can double it at each step.
	maxPaths = 100_000
)

// Schema is safe for concurrent use.
type Schema struct {
	compiled *jsonschema.Schema
	// Strict says that the vendors' own structured output takes it: they refuse much of JSON Schema.
	Strict bool
}

// Compile loads nothing: a reference has to lead to a place in the schema itself.
func Compile(text string) (*Schema, error) {
	const name = "urn:agentshim:output-schema"
	if len(text) > maxBytes {
		return nil, fmt.Errorf("it has more than %d bytes", maxBytes)
	}
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	root, isObject := document.(map[string]any)
	if err != nil || !isObject || depth(document) > maxDepth {
		return nil, fmt.Errorf("it must be a JSON object, nested at most %d deep", maxDepth)
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(noLoader{})
	if err := compiler.AddResource(name, document); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile(name)
	if err != nil {
		return nil, errors.New(job.OneLine(err.Error(), 1000))
	}
	if budget := maxPaths; !fits(compiled, map[*jsonschema.Schema]bool{}, &budget) {
		return nil, fmt.Errorf("its references branch into more than %d paths", maxPaths)
	}
	return &Schema{compiled: compiled, Strict: fmt.Sprint(root["type"]) == "object" && isStrict(root)}, nil
}

type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("references to other documents are not followed")
}

func depth(value any) (deepest int) {
	items, _ := value.([]any)
	fields, _ := value.(map[string]any)
	for _, inner := range slices.AppendSeq(slices.Clip(items), maps.Values(fields)) {
		deepest = max(deepest, depth(inner))
	}
	return deepest + 1
}

// fits walks each path of subschemas, short of one that it is on already, while the budget lasts.
func fits(s *jsonschema.Schema, onPath map[*jsonschema.Schema]bool, budget *int) bool {
	if *budget--; s == nil || onPath[s] || *budget < 0 {
		return *budget >= 0
	}
	onPath[s] = true
	defer delete(onPath, s)
	inner := slices.Concat(s.AllOf, s.AnyOf, s.OneOf, s.PrefixItems, slices.Collect(maps.Values(s.Properties)), []*jsonschema.Schema{s.Ref, s.Not, s.If, s.Then, s.Else, s.Items2020})
	return !slices.ContainsFunc(inner, func(each *jsonschema.Schema) bool { return each != nil && !fits(each, onPath, budget) })
}

func isStrict(value any) bool {
	node, _ := value.(map[string]any)
	for keyword := range node {
		if !slices.Contains([]string{"type", "description", "title", "enum", "items", "properties", "required", "additionalProperties"}, keyword) {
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
func (s *Schema) Check(answer string) (string, error) {
	candidates := []string{answer}
	for _, block := range slices.Backward(fenced.FindAllStringSubmatch(answer, 20)) {
		candidates = append(candidates, block[1])
	}
	if start, end := strings.IndexAny(answer, "{["), strings.LastIndexAny(answer, "}]"); start >= 0 && end > start {
		candidates = append(candidates, answer[start:end+1])
	}
	for _, candidate := range candidates {
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(candidate))
		if err != nil || depth(value) > maxDepth {
			continue
		}
		if err := s.compiled.Validate(value); err != nil {
			_, causes, _ := strings.Cut(err.Error(), "\n") // the first line only names the schema
			return "", errors.New(job.OneLine(causes, 1000))
		}
		return strings.TrimSpace(candidate), nil
	}
	return "", errors.New("it is not JSON")
}

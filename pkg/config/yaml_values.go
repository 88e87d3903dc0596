package config

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// YAML takes a blank value for one that was left out, which is often the widest, and cuts 500.000 to 500.
// So a file is held against its Go type before it is decoded. A field whose default grants nothing
// has the tag blank:"ok", since its items are often commented out on purpose.

// slipFinder remembers what it has seen, since aliases can repeat a node without end.
type slipFinder map[typedNode]bool

type typedNode struct {
	node *yaml.Node
	into reflect.Type
}

func findSlips(top *yaml.Node, into reflect.Type) error { return slipFinder{}.find(top, into) }

func isBlank(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// find leaves a value of the wrong kind, and an unknown key, for the decoder to refuse.
func (seen slipFinder) find(node *yaml.Node, into reflect.Type) error {
	for into.Kind() == reflect.Pointer {
		into = into.Elem()
	}
	if seen[typedNode{node, into}] {
		return nil
	}
	seen[typedNode{node, into}] = true
	switch node.Kind {
	case yaml.AliasNode:
		return seen.find(node.Alias, into)
	case yaml.MappingNode:
		return seen.findInMapping(node, into)
	case yaml.SequenceNode:
		if into.Kind() == reflect.Slice { // and else it lists the mappings of a merge
			into = into.Elem()
		}
		for _, item := range node.Content {
			if err := seen.find(item, into); err != nil {
				return err
			}
		}
		return nil
	}
	if err := checkScalar(node, into); err != nil {
		return fmt.Errorf("line %d: %w", node.Line, err)
	}
	return nil
}

func (seen slipFinder) findInMapping(node *yaml.Node, into reflect.Type) error {
	for i := 0; i < len(node.Content); i += 2 {
		value := node.Content[i+1]
		valueType, mayBeBlank := describeKey(into, node.Content[i].Value)
		if valueType == nil || mayBeBlank && isBlank(value) {
			continue
		}
		if err := seen.find(value, valueType); err != nil {
			return err
		}
	}
	return nil
}

// describeKey returns no type for a key that the mapping does not have.
func describeKey(mapping reflect.Type, key string) (valueType reflect.Type, mayBeBlank bool) {
	switch {
	case key == "<<":
		return mapping, false
	case mapping.Kind() == reflect.Map:
		// A blank entry is one with no fields, which its own check refuses if it needs some.
		return mapping.Elem(), mapping.Elem().Kind() == reflect.Struct
	case mapping.Kind() == reflect.Struct:
		for field := range mapping.Fields() {
			if field.Tag.Get("yaml") == key {
				return field.Type, field.Tag.Get("blank") == "ok"
			}
		}
	}
	return nil, false
}

var errBlank = errors.New("the value is missing: give one, or remove this line for the default")

func checkScalar(node *yaml.Node, into reflect.Type) error {
	if isBlank(node) {
		return errBlank
	}
	if word, isWord := reflect.New(into).Interface().(encoding.TextUnmarshaler); isWord {
		if strings.TrimSpace(node.Value) == "" {
			return errBlank
		}
		return word.UnmarshalText([]byte(node.Value))
	}
	if (into.Kind() == reflect.Int || into.Kind() == reflect.Int64) && !isWholeNumber(node.Value) {
		return errors.New("write a whole number in digits alone, such as 500000, with no point, comma, sign or leading zero")
	}
	return nil
}

var (
	plainNumber = regexp.MustCompile(`^(0|[1-9][0-9_]*)$`)
	// Helm and other programs write large numbers like 5e+06.
	scientificNumber = regexp.MustCompile(`^\d(\.\d+)?[eE]\+?\d+$`)
)

func isWholeNumber(text string) bool {
	if scientificNumber.MatchString(text) {
		value, err := strconv.ParseFloat(text, 64)
		return err == nil && value == math.Trunc(value)
	}
	return plainNumber.MatchString(text)
}

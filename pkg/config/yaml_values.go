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

// checkValues refuses values that the decoder would silently misread. It takes a blank value for one that was left out, whose
// default is often the widest, and it cuts 500.000 to 500. So the nodes are compared with their Go types before they are decoded.
//
// A field whose default grants nothing may have the tag blank:"ok", because people often comment out all of its items.
// Unknown keys and values of the wrong kind are left for the decoder to refuse.
func checkValues(root *yaml.Node, target reflect.Type) error {
	return valueChecker{visited: map[typedNode]bool{}}.check(root, target)
}

type valueChecker struct {
	// visited ends the walk where aliases form a cycle or repeat a node many times.
	visited map[typedNode]bool
}

type typedNode struct {
	node   *yaml.Node
	target reflect.Type
}

func isBlank(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func (c valueChecker) check(node *yaml.Node, target reflect.Type) error {
	for target.Kind() == reflect.Pointer {
		target = target.Elem()
	}
	if c.visited[typedNode{node, target}] {
		return nil
	}
	c.visited[typedNode{node, target}] = true
	switch node.Kind {
	case yaml.AliasNode:
		return c.check(node.Alias, target)
	case yaml.MappingNode:
		return c.checkMapping(node, target)
	case yaml.SequenceNode:
		return c.checkSequence(node, target)
	}
	if err := checkScalar(node, target); err != nil {
		return fmt.Errorf("line %d: %w", node.Line, err)
	}
	return nil
}

func (c valueChecker) checkSequence(node *yaml.Node, target reflect.Type) error {
	// A sequence for any other type lists the mappings of a merge key, which all have that type.
	if target.Kind() == reflect.Slice {
		target = target.Elem()
	}
	for _, item := range node.Content {
		if err := c.check(item, target); err != nil {
			return err
		}
	}
	return nil
}

func (c valueChecker) checkMapping(node *yaml.Node, target reflect.Type) error {
	for i := 0; i < len(node.Content); i += 2 {
		value := node.Content[i+1]
		valueType, mayBeBlank := describeKey(target, node.Content[i].Value)
		if valueType == nil || mayBeBlank && isBlank(value) {
			continue
		}
		if err := c.check(value, valueType); err != nil {
			return err
		}
	}
	return nil
}

// describeKey returns the type of the value under a key, or nil for an unknown key, and whether the value may be blank.
func describeKey(mapping reflect.Type, key string) (valueType reflect.Type, mayBeBlank bool) {
	switch {
	case key == "<<":
		return mapping, false
	case mapping.Kind() == reflect.Map:
		// A blank entry is a struct with no fields set. If it needs some, its own check refuses it.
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

func checkScalar(node *yaml.Node, target reflect.Type) error {
	if isBlank(node) {
		return errBlank
	}
	if parser, ok := reflect.New(target).Interface().(encoding.TextUnmarshaler); ok {
		if strings.TrimSpace(node.Value) == "" {
			return errBlank
		}
		return parser.UnmarshalText([]byte(node.Value))
	}
	if (target.Kind() == reflect.Int || target.Kind() == reflect.Int64) && !isWholeNumber(node.Value) {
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

// Package arguments derives a tool's JSON Schema and the decoding of its arguments from one struct. pkg/api describes the tags.
package arguments

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/agentshim/agentshim/pkg/job"
)

// The names of unknown arguments are shown to the caller, so their number and length are bounded.
const (
	maxUnknownNames     = 10
	maxUnknownNameChars = 64
)

// Declaration holds the arguments that the fields of T declare. It is immutable: its methods return changed copies.
type Declaration[T any] struct {
	arguments []argument
}

type argument struct {
	name string
	// field is the index of the argument's field in T.
	field    []int
	schema   *jsonschema.Schema
	required bool
	listed   bool
}

// Of returns the declaration that the struct T makes. It panics if T has a field that JSON Schema cannot describe.
func Of[T any]() Declaration[T] {
	inferred, err := jsonschema.For[T](&jsonschema.ForOptions{
		TypeSchemas: map[reflect.Type]*jsonschema.Schema{reflect.TypeFor[json.RawMessage](): {Type: "object"}},
	})
	if err != nil {
		panic(err)
	}
	var declaration Declaration[T]
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if field.Anonymous {
			continue
		}
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		schema := inferred.Properties[name]
		flatten(schema)
		if values, ok := field.Tag.Lookup("enum"); ok {
			schema.Enum = enumOf(strings.Split(values, ","))
		}
		declaration.arguments = append(declaration.arguments, argument{
			name:     name,
			field:    field.Index,
			schema:   schema,
			required: slices.Contains(inferred.Required, name),
			listed:   field.Tag.Get("listed") != "false",
		})
	}
	return declaration
}

// flatten removes what several MCP clients reject from an inferred schema: unions with null, and the bare true and false.
func flatten(schema *jsonschema.Schema) {
	for _, name := range schema.Types {
		if name != "null" {
			schema.Type = name
		}
	}
	schema.Types = nil
	schema.AdditionalProperties = nil
	if schema.Items != nil {
		flatten(schema.Items)
	}
	for _, property := range schema.Properties {
		flatten(property)
	}
}

func enumOf(values []string) []any {
	enum := make([]any, len(values))
	for i, value := range values {
		enum[i] = value
	}
	return enum
}

// Without returns the declaration without an argument, which then counts as unknown.
func (d Declaration[T]) Without(name string) Declaration[T] {
	i := d.index(name)
	return Declaration[T]{arguments: slices.Concat(d.arguments[:i], d.arguments[i+1:])}
}

// Unlisted returns the declaration with an argument that is neither listed nor required.
func (d Declaration[T]) Unlisted(name string) Declaration[T] {
	return d.change(name, func(a *argument) {
		a.listed = false
		a.required = false
	})
}

// ListingOnly is Unlisted for all arguments but those.
func (d Declaration[T]) ListingOnly(names ...string) Declaration[T] {
	for _, a := range d.arguments {
		if !slices.Contains(names, a.name) {
			d = d.Unlisted(a.name)
		}
	}
	return d
}

// ListingAll lists the unlisted arguments too.
func (d Declaration[T]) ListingAll() Declaration[T] {
	for _, a := range d.arguments {
		d = d.change(a.name, func(a *argument) { a.listed = true })
	}
	return d
}

// WithEnum returns the declaration with the values that the schema offers for an argument. Decode does not check them.
func (d Declaration[T]) WithEnum(name string, values []string) Declaration[T] {
	return d.change(name, func(a *argument) { a.schema.Enum = enumOf(values) })
}

// WithDefault returns the declaration with a default stated at the end of an argument's description.
func (d Declaration[T]) WithDefault(name, value string) Declaration[T] {
	return d.change(name, func(a *argument) { a.schema.Description += " Default: " + value + "." })
}

func (d Declaration[T]) change(name string, edit func(*argument)) Declaration[T] {
	changed := slices.Clone(d.arguments)
	target := &changed[d.index(name)]
	target.schema = target.schema.CloneSchemas()
	edit(target)
	return Declaration[T]{arguments: changed}
}

// index panics if there is no such argument, since the name is a constant in the program.
func (d Declaration[T]) index(name string) int {
	i := slices.IndexFunc(d.arguments, func(a argument) bool { return a.name == name })
	if i < 0 {
		panic(fmt.Sprintf("%v has no argument %q", reflect.TypeFor[T](), name))
	}
	return i
}

// Schema returns the schema of the listed arguments, in the order of T's fields.
func (d Declaration[T]) Schema() *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}}
	for _, a := range d.arguments {
		if !a.listed {
			continue
		}
		schema.Properties[a.name] = a.schema
		schema.PropertyOrder = append(schema.PropertyOrder, a.name)
		if a.required {
			schema.Required = append(schema.Required, a.name)
		}
	}
	return schema
}

// Decode reads a JSON object of arguments. No input counts as an empty object, and null as an argument that is left out.
// An unknown argument is no error, since models invent some: the names of the first few are returned, sorted.
func (d Declaration[T]) Decode(input json.RawMessage) (args T, unknown []string, err error) {
	var given map[string]json.RawMessage
	if len(input) > 0 && json.Unmarshal(input, &given) != nil {
		return args, nil, errors.New("the arguments must be an object")
	}
	for _, a := range d.arguments {
		if a.required && isAbsent(given[a.name]) {
			return args, nil, fmt.Errorf("%s is missing", a.name)
		}
	}
	fields := reflect.ValueOf(&args).Elem()
	for _, a := range d.arguments {
		if err := a.decode(given[a.name], fields.FieldByIndex(a.field)); err != nil {
			return args, nil, err
		}
		delete(given, a.name)
	}
	return args, firstNames(given), nil
}

func (a argument) decode(value json.RawMessage, field reflect.Value) error {
	if isAbsent(value) {
		return nil
	}
	err := json.Unmarshal(value, field.Addr().Interface())
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped {
		return fmt.Errorf("%s must be of type %s", a.name, a.schema.Type)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", a.name, err)
	}
	return nil
}

func isAbsent(value json.RawMessage) bool { return value == nil || string(value) == "null" }

func firstNames(unknown map[string]json.RawMessage) []string {
	names := slices.Sorted(maps.Keys(unknown))
	names = names[:min(len(names), maxUnknownNames)]
	for i, name := range names {
		names[i] = job.CutChars(name, maxUnknownNameChars)
	}
	return names
}

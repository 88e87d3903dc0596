package schema

import (
	"maps"
	"reflect"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// subschemas returns every schema that a compiled one leads to, and itself. It uses reflection
// so as to miss no keyword, nor the targets of dynamic references, which the library keeps private.
func subschemas(root *jsonschema.Schema) map[*jsonschema.Schema]bool {
	found := map[*jsonschema.Schema]bool{}
	var visit func(reflect.Value)
	visit = func(value reflect.Value) {
		switch value.Kind() {
		case reflect.Pointer:
			if value.Type() == reflect.TypeOf(root) && !value.IsNil() {
				s := (*jsonschema.Schema)(value.UnsafePointer())
				if !found[s] {
					found[s] = true
					visit(value.Elem())
				}
			} else if value.Type() == reflect.TypeOf(root.DynamicRef) {
				visit(value.Elem())
			}
		case reflect.Interface:
			visit(value.Elem())
		case reflect.Struct:
			for i := range value.NumField() {
				visit(value.Field(i))
			}
		case reflect.Slice, reflect.Map:
			for _, item := range value.Seq2() {
				visit(item)
			}
		}
	}
	visit(reflect.ValueOf(root))
	return found
}

// fits walks each path of subschemas that apply to one and the same value, while the budget lasts.
func fits(s *jsonschema.Schema, onPath map[*jsonschema.Schema]bool, budget *int) bool {
	if s == nil {
		return true
	}
	*budget--
	if *budget < 0 || onPath[s] {
		return *budget >= 0
	}
	onPath[s] = true
	defer delete(onPath, s)
	inner := slices.Concat(s.AllOf, s.AnyOf, s.OneOf, []*jsonschema.Schema{s.Ref, s.RecursiveRef, s.Not, s.If, s.Then, s.Else})
	inner = slices.AppendSeq(inner, maps.Values(s.DependentSchemas))
	for _, dependency := range s.Dependencies {
		dependent, _ := dependency.(*jsonschema.Schema)
		inner = append(inner, dependent)
	}
	if s.DynamicRef != nil {
		inner = append(inner, s.DynamicRef.Ref)
	}
	return !slices.ContainsFunc(inner, func(each *jsonschema.Schema) bool { return !fits(each, onPath, budget) })
}

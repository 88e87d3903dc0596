package record

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
)

// Unknown fields are kept at the root of a record, under the identity of the object that had them.
// The structs inside a record thus need no field for them, and can be compared with == and shown to users.
// This code runs only for records that a newer release has written, so it need not be fast.

// object is one JSON object of a record, beside the struct that it stands for.
type object struct {
	members map[string]any
	value   reflect.Value
	// path is where it lies in the record, as in ".memory.pushes[0]".
	path string
}

// identity returns a name that is the same for an object as it was read and as it is written, unless it has been replaced.
func (o object) identity() string {
	switch o.value.Interface().(type) {
	case storedJob, storedRequest, job.Conversation, job.Workspace, job.Checkpoint, job.History, job.Inheritance, job.Chains, job.Inbox:
		// These are edited in place, and so stay the same object whatever they hold.
		return o.path
	case job.Chain, job.SavedSession, job.PushRecord, job.Base:
		// These never change, but they move: a transcript into the history, or a push down its list.
		if !o.value.IsZero() {
			return o.value.Type().Name() + o.content()
		}
	}
	// Any other object is replaced whole when it changes.
	return o.path + o.content()
}

// content is the object's known fields, sorted by name. A blob.Ref alone would keep the order in which it was last written.
func (o object) content() string {
	encoded, _ := json.Marshal(o.value.Interface()) // if this fails, so does encoding the record
	members, _ := parseTree(encoded)
	content, _ := json.Marshal(members)
	return string(content)
}

// findUnknownFields returns the fields of a payload that were not decoded into a struct. It returns nil if there are none.
func findUnknownFields(payload []byte, decoded any) (job.UnknownFields, error) {
	root, err := parseTree(payload)
	if err != nil {
		return nil, err
	}
	unknown := job.UnknownFields{}
	walk(root, reflect.ValueOf(decoded), "", func(o object) {
		if members := o.unknownMembers(); len(members) > 0 {
			unknown[o.identity()] = members
		}
	})
	if len(unknown) == 0 {
		return nil, nil
	}
	return unknown, nil
}

func (o object) unknownMembers() map[string]any {
	fields := jsonFields(o.value)
	unknown := map[string]any{}
	for name, member := range o.members {
		// encoding/json matches names in any letter case.
		if !slices.ContainsFunc(fields, func(f field) bool { return strings.EqualFold(f.name, name) }) {
			unknown[name] = member
		}
	}
	return unknown
}

// addUnknownFields takes the payload that a struct was encoded to, and puts unknown fields back into the objects that are still there.
func addUnknownFields(payload []byte, encoded any, unknown job.UnknownFields) ([]byte, error) {
	root, err := parseTree(payload)
	if err != nil {
		return nil, err
	}
	walk(root, reflect.ValueOf(encoded), "", func(o object) {
		maps.Copy(o.members, unknown[o.identity()])
	})
	return json.Marshal(root)
}

func parseTree(payload []byte) (map[string]any, error) {
	var root map[string]any
	decoder := json.NewDecoder(bytes.NewReader(payload))
	decoder.UseNumber() // a float64 would round large integers
	err := decoder.Decode(&root)
	return root, err
}

// walk calls visit for each object at or below node, which is the JSON of value.
func walk(node any, value reflect.Value, path string, visit func(object)) {
	value = reflect.Indirect(value)
	switch node := node.(type) {
	case map[string]any:
		// A type that encodes itself, as blob.Ref does, also keeps its own unknown fields.
		if value.Kind() == reflect.Struct && !value.Type().Implements(reflect.TypeFor[json.Marshaler]()) {
			walkObject(object{members: node, value: value, path: path}, visit)
		}
	case []any:
		if value.Kind() == reflect.Slice {
			for i := range min(len(node), value.Len()) {
				walk(node[i], value.Index(i), fmt.Sprintf("%s[%d]", path, i), visit)
			}
		}
	}
}

func walkObject(o object, visit func(object)) {
	for _, f := range jsonFields(o.value) {
		path := o.path + "." + f.name
		if member, present := o.members[f.name]; present {
			walk(member, f.value, path, visit)
			continue
		}
		// A struct whose known fields are all zero is left out of the JSON, but it may have unknown ones.
		omitted := map[string]any{}
		walk(omitted, f.value, path, visit)
		if len(omitted) > 0 {
			o.members[f.name] = omitted
		}
	}
	visit(o)
}

// field is a field of a struct, under its name in JSON.
type field struct {
	name  string
	value reflect.Value
}

// jsonFields returns the fields of a struct that are stored. Each of those has a name in its tag.
func jsonFields(value reflect.Value) []field {
	var fields []field
	for _, f := range reflect.VisibleFields(value.Type()) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name != "" && name != "-" {
			fields = append(fields, field{name: name, value: value.FieldByIndex(f.Index)})
		}
	}
	return fields
}

// Package jsonl reads and writes files with one JSON object on each line, as the CLIs keep their transcripts.
package jsonl

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	"github.com/agentshim/agentshim/pkg/lines"
)

// maxLineBytes is several times the largest request that a model API takes.
const maxLineBytes = 256 << 20

// Record is a JSON object whose values are not decoded. Of two fields with one name it has the last, and it tells names
// apart by their case, both as JavaScript does. A struct would let a field pass a check under another's name.
type Record map[string]json.RawMessage

// Each visits the records of a file, until visit fails or returns fs.SkipAll.
// It passes over a line that is no object, as the CLIs do with one that a crash has cut.
func Each(files fs.FS, name string, visit func(Record) error) error {
	file, err := files.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	reader := lines.NewReader(file, maxLineBytes)
	for {
		line, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case line.Cut:
			return fmt.Errorf("%s has a line of over %d MiB", name, maxLineBytes>>20)
		}
		var record Record
		if json.Unmarshal(line.Data, &record) != nil || record == nil {
			continue
		}
		if err := visit(record); errors.Is(err, fs.SkipAll) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// Field decodes a field. It returns the zero value if the field is missing, or of another type.
func Field[T any](r Record, name string) T {
	var value T
	if json.Unmarshal(r[name], &value) != nil {
		var zero T
		return zero
	}
	return value
}

// Text returns a field that is a string, or else "".
func (r Record) Text(name string) string { return Field[string](r, name) }

// Object returns a field that is an object, or else nil.
func (r Record) Object(name string) Record { return Field[Record](r, name) }

// Set gives a field a value that is made of strings, numbers and records.
func (r Record) Set(name string, value any) { r[name] = encode(value) }

// Only returns a new record with those of the named fields that this one has.
func (r Record) Only(names ...string) Record {
	kept := Record{}
	for _, name := range names {
		if value, ok := r[name]; ok {
			kept[name] = value
		}
	}
	return kept
}

// Write writes a record as one line, with the named fields first, since a CLI may know a line by its start.
// Any error shows when out is flushed.
func Write(out *bufio.Writer, r Record, first ...string) {
	names := slices.DeleteFunc(slices.Clone(first), func(name string) bool { return r[name] == nil })
	for _, name := range slices.Sorted(maps.Keys(r)) {
		if !slices.Contains(first, name) {
			names = append(names, name)
		}
	}
	fields := make([][]byte, len(names))
	for i, name := range names {
		fields[i] = slices.Concat(encode(name), []byte(":"), r[name])
	}
	fmt.Fprintf(out, "{%s}\n", bytes.Join(fields, []byte(",")))
}

func encode(value any) json.RawMessage {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // Strings, numbers and what has been decoded cannot fail.
	return bytes.TrimSpace(encoded.Bytes())
}

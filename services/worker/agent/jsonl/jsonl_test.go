package jsonl

import (
	"bufio"
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
	"testing/fstest"

	"github.com/agentshim/agentshim/internal/testenv"
)

// rewrite reads a file, and writes its records again.
func rewrite(t *testing.T, file []byte) (records []Record, written []byte) {
	var buffer bytes.Buffer
	out := bufio.NewWriter(&buffer)
	testenv.Must(t, Each(fstest.MapFS{"file": {Data: file}}, "file", func(record Record) error {
		records = append(records, record)
		Write(out, record, "type", "missing")
		return nil
	}))
	testenv.Must(t, out.Flush())
	return records, buffer.Bytes()
}

func TestARecordIsWrittenAsJavaScriptReadsIt(t *testing.T) {
	_, written := rewrite(t, []byte(`{"a":"<\u00e9>","type":"first","Type":1.50,"type":"last"}`+"\nnull\n{\"cut\n[]\n{}"))
	if want := `{"type":"last","Type":1.50,"a":"<\u00e9>"}` + "\n{}\n"; string(written) != want {
		t.Errorf("the file is %s, want %s", written, want)
	}
}

func FuzzEachRecordIsWrittenAsOneLineThatReadsTheSame(f *testing.F) {
	f.Add([]byte("{\"type\": {\"a\":\r[1]}, \"\\n\": \"\\n\"}\n{"))
	f.Fuzz(func(t *testing.T, file []byte) {
		records, written := rewrite(t, file)
		again, _ := rewrite(t, written)
		for line := range bytes.Lines(written) {
			if !json.Valid(line) {
				t.Errorf("%q is no JSON", line)
			}
		}
		if !reflect.DeepEqual(records, again) {
			t.Errorf("%q became %q", file, written)
		}
	})
}

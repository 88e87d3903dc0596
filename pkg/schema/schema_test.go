package schema_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/schema"
)

func TestASchemaThatReachesOutOrExplodesIsRefused(t *testing.T) {
	file := filepath.Join(t.TempDir(), "schema.json")
	testenv.Write(t, file, "{}")
	doubling := `{"$ref": "#/$defs/0", "$defs": {"40": {}`
	for i := range 40 {
		doubling += fmt.Sprintf(`, "%d": {"allOf": [{"$ref": "#/$defs/%d"}, {"$ref": "#/$defs/%[2]d"}]}`, i, i+1)
	}
	for text, want := range map[string]string{
		`{"$ref": "file://` + file + `"}`:    "not followed",
		`{"$schema": "file://` + file + `"}`: "not followed",
		`{"type": "text"}`:                   "type",
		`[]`:                                 "JSON object",
		strings.Repeat(`{"not":`, 99) + "{}" + strings.Repeat("}", 99): "nested",
		doubling + "}}": "branch",
	} {
		if _, err := schema.Compile(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s gives %v", text, err)
		}
	}
}

func FuzzWhatPassesIsJSONOfTheRightShape(f *testing.F) {
	s, err := schema.Compile(`{"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}, "next": {"$ref": "#"}}}`)
	testenv.Must(f, err)
	for _, answer := range []string{`{"n": 1}`, "Here [1]:\n```json\n{\"n\": 1}\n```\nDone.", `It is {"n": 1}.`} {
		if got, err := s.Check(f.Context(), answer); got != `{"n": 1}` {
			f.Errorf("%q gives %q (%v)", answer, got, err)
		}
		f.Add(answer)
	}
	f.Fuzz(func(t *testing.T, answer string) {
		var value map[string]json.RawMessage
		if got, err := s.Check(t.Context(), answer); err == nil && (json.Unmarshal([]byte(got), &value) != nil || value["n"] == nil) {
			t.Errorf("%q passed as %q", answer, got)
		}
	})
}

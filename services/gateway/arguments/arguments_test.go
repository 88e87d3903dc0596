package arguments

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

type Shared struct {
	Wait *float64 `json:"wait,omitempty" jsonschema:"Wait."`
}

type example struct {
	Name       string          `json:"name" jsonschema:"Name it."`
	Permission job.Permission  `json:"permission,omitempty" enum:"read,edit" jsonschema:"Permit."`
	IDs        []string        `json:"ids,omitempty" jsonschema:"List them."`
	Schema     json.RawMessage `json:"schema,omitempty" jsonschema:"Shape it."`
	Rare       bool            `json:"rare,omitempty" listed:"false"`
	Shared
}

func wantSchema(t *testing.T, declaration Declaration[example], wantJSON string) {
	t.Helper()
	encoded, err := json.Marshal(declaration.Schema())
	testenv.Must(t, err)
	var got, want any
	testenv.Must(t, json.Unmarshal(encoded, &got))
	testenv.Must(t, json.Unmarshal([]byte(wantJSON), &want))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the schema (-want +got):\n%s", diff)
	}
}

func TestTheSchemaIsFlatAndVariantsLeaveTheirOriginalAlone(t *testing.T) {
	original := Of[example]()
	variant := original.Without("ids").Without("schema").Unlisted("name").WithEnum("permission", []string{"full"}).WithDefault("wait", "1")
	wantSchema(t, variant, `{"type": "object", "properties": {
		"permission": {"type": "string", "description": "Permit.", "enum": ["full"]},
		"wait": {"type": "number", "description": "Wait. Default: 1."}}}`)
	wantSchema(t, original, `{"type": "object", "required": ["name"], "properties": {
		"name": {"type": "string", "description": "Name it."},
		"permission": {"type": "string", "description": "Permit.", "enum": ["read", "edit"]},
		"ids": {"type": "array", "description": "List them.", "items": {"type": "string"}},
		"schema": {"type": "object", "description": "Shape it."},
		"wait": {"type": "number", "description": "Wait."}}}`)
}

func TestDecodeTakesUnlistedArgumentsAndNamesUnknownOnes(t *testing.T) {
	input := `{"name": "a", "permission": " Read", "rare": true, "wait": 0, "schema": null, "ids": ["x"], "NAME": "b"}`
	got, unknown, err := Of[example]().Without("ids").Decode([]byte(input))
	testenv.Must(t, err)
	want := example{Name: "a", Permission: job.Read, Rare: true, Shared: Shared{Wait: new(0.0)}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the arguments (-want +got):\n%s", diff)
	}
	if !slices.Equal(unknown, []string{"NAME", "ids"}) {
		t.Errorf("the unknown arguments are %q", unknown)
	}
}

func TestDecodeNamesTheArgumentThatIsWrong(t *testing.T) {
	for input, want := range map[string]string{
		``:                                 "name is missing",
		`{"name": null}`:                   "name is missing",
		`[]`:                               "the arguments must be an object",
		`{"name": 7}`:                      "name must be of type string",
		`{"name": "a", "wait": "1"}`:       "wait must be of type number",
		`{"name": "a", "ids": [1]}`:        "ids must be of type array",
		`{"name": "a", "permission": "x"}`: `permission: "x" is not a permission: use read, edit or full`,
	} {
		if _, _, err := Of[example]().Decode([]byte(input)); err == nil || err.Error() != want {
			t.Errorf("%s gives %v, want %q", input, err, want)
		}
	}
}

func FuzzDecodeBoundsWhatItEchoes(f *testing.F) {
	f.Add(`{"name": "a", "0": 0, "1": 0, "2": 0, "3": 0, "4": 0, "5": 0, "6": 0, "7": 0, "8": 0, "9": 0, "a": 0}`)
	f.Add(`{"name": "a", "wait": 1e999}`)
	declaration := Of[example]()
	f.Fuzz(func(t *testing.T, input string) {
		_, unknown, _ := declaration.Decode([]byte(input))
		if len(unknown) > maxUnknownNames {
			t.Errorf("%d unknown names are returned", len(unknown))
		}
	})
}

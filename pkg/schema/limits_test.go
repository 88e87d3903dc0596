package schema_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/schema"
)

// list joins count items, each with its number in place of N and the next in place of M.
func list(item string, count int) string {
	items := make([]string, count)
	for i := range items {
		items[i] = strings.NewReplacer("N", fmt.Sprint(i), "M", fmt.Sprint(i+1)).Replace(item)
	}
	return strings.Join(items, ",")
}

func nested(open, middle, end string, depth int) string {
	return strings.Repeat(open, depth) + middle + strings.Repeat(end, depth)
}

func check(t *testing.T, text, answer string) error {
	t.Helper()
	s, err := schema.Compile(text)
	testenv.Must(t, err)
	_, err = s.Check(t.Context(), answer)
	return err
}

func wantError(t *testing.T, what string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%.70s gives %.300v, want %q", what, err, want)
	}
}

func TestASchemaThatIsCostlyToCompileIsRefusedCheaply(t *testing.T) {
	const doubling = `"N": {"dependentSchemas": {"a": {"$ref": "#/$defs/M"}, "b": {"$ref": "#/$defs/M"}}}`
	for text, want := range map[string]string{
		`{"$ref": "#/$defs/0", "$defs": {"40": {}, ` + list(doubling, 40) + `}}`:                           "branch",
		`{"pattern": "` + strings.Repeat("[a-z]{1000}", 5600) + `"}`:                                       "pattern",
		`{"pattern": "` + strings.Repeat("[a-z]{1000}", 300) + `"}`:                                        "pattern",
		`{"allOf": [` + list(`{"pattern": "N[a-z]{1000}"}`, 2000) + `]}`:                                   "patterns",
		`{"allOf": [` + list(`{"pattern": "N\\pL\\pL\\pL"}`, 2000) + `]}`:                                  "patterns",
		`{"multipleOf": 1e999999}`:                                                                         "number",
		`{"allOf": [` + list("{}", 20000) + `]}`:                                                           "objects",
		`{"properties": {"` + strings.Repeat("x", 30000) + `": {"required": [` + list("1", 15000) + `]}}}`: "names",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := schema.Compile(text)
		runtime.ReadMemStats(&after)
		wantError(t, text, err, want)
		if used := (after.TotalAlloc - before.TotalAlloc) >> 20; used > 100 {
			t.Errorf("%.70s takes %d MiB", text, used)
		}
	}
}

func TestAnExpressionTreeGetsItsRightAnswer(t *testing.T) {
	for _, closed := range []string{"additionalProperties", "unevaluatedProperties"} {
		kind := `{"required": ["op"], "` + closed + `": false, "properties": {"op": {"const": "opN"}, "args": {"items": {"$ref": "#"}}}}`
		tree := `{"oneOf": [` + list(kind, 4) + `]}`
		answer := func(leaf string) string { return nested(`{"op": "op3", "args": [{"op": "op0"}, `, leaf, "]}", 40) }
		testenv.Must(t, check(t, tree, answer(`{"op": "op1"}`)))
		wantError(t, "a wrong leaf", check(t, tree, answer(`{"op": "other"}`)), "/args/1/op': value must be 'op0'")
	}
}

func TestKindsThatAllReferToEachOtherAreAccepted(t *testing.T) {
	kind := `"N": {"properties": {` + list(`"pN": {"$ref": "#/$defs/N"}`, 12) + `}}`
	text := `{"$ref": "#/$defs/0", "$defs": {` + list(kind, 12) + `}}`
	testenv.Must(t, check(t, text, `{"p1": {"p2": {}}}`))
}

func TestAnAnswerThatIsCostlyToCheckIsRefusedOrAnswered(t *testing.T) {
	signs := make([]string, 1<<14) // the library hashes these all alike
	for i := range signs {
		signs[i] = "[" + strings.NewReplacer("0", "1,", "1", "-1,").Replace(fmt.Sprintf("%014b", i)) + "1]"
	}
	testenv.Must(t, check(t, `{"uniqueItems": true}`, "["+strings.Join(signs, ",")+"]"))

	chain := `{"$ref": "#/$defs/0", "$defs": {"1000": {"items": {"$ref": "#"}}, ` + list(`"N": {"$ref": "#/$defs/M"}`, 1000) + `}}`
	wantError(t, "a long chain", check(t, chain, nested("[", "1", "]", 100)), "too costly")
	wantError(t, "a wide chain", check(t, chain, "["+list("1", 100000)+"]"), "too costly")
	wantError(t, "a huge number", check(t, `{"type": "integer"}`, "1e999999"), "number")
	wantError(t, "a deep answer", check(t, `{}`, nested("[", "", "]", 300)), "nested")
	wantError(t, "a long answer", check(t, `{}`, "["+strings.Repeat("1,", 600000)+"1]"), "values")
	wantError(t, "many mistakes", check(t, `{"items": {"type": "string"}}`, "["+list("1", 50000)+"]"), "at '/0': got number, want string")
}

// endsAfter is a context that ends once it has been asked often enough.
type endsAfter struct {
	context.Context
	cancel context.CancelFunc
	looks  int
}

func (c *endsAfter) Err() error {
	c.looks--
	if c.looks < 0 {
		c.cancel()
	}
	return c.Context.Err()
}

func TestACheckStopsWithItsContext(t *testing.T) {
	const branch = `{"items": {"$dynamicRef": "#n"}}`
	doubling := `{"$ref": "#n", "$defs": {"node": {"$dynamicAnchor": "n", "allOf": [` + list(branch, 2) + `]}}}`
	for text, answer := range map[string]string{
		doubling:                                 nested("[", "", "]", 60),
		`{"pattern": "[a-z]{1000}[a-z]{1000}!"}`: `"` + strings.Repeat("a", 1<<20) + `"`,
	} {
		s, err := schema.Compile(text)
		testenv.Must(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		_, err = s.Check(&endsAfter{Context: ctx, cancel: cancel, looks: 1000}, answer)
		cancel()
		if !errors.Is(err, context.Canceled) {
			t.Errorf("%s gives %v", text, err)
		}
		if _, err := s.Check(t.Context(), "1"); err != nil {
			t.Errorf("afterwards, %s gives %v", text, err)
		}
	}
}

func drawValue(t *rapid.T, depth int) string {
	shapes := []string{"1", "1.0", "2", `"a"`, `"1"`, "null", "[]", "{}", "[V]", "[V,V]", `{"a":V}`, `{"a":V,"b":V}`}
	if depth == 0 {
		shapes = shapes[:8]
	}
	return fill(rapid.SampledFrom(shapes).Draw(t, "value"), "V", func() string { return drawValue(t, depth-1) })
}

func drawSchema(t *rapid.T, depth int) string {
	keywords := []string{
		`"type":"array"`, `"type":"object"`, `"const":1`, `"pattern":"a"`, `"uniqueItems":true`, `"required":["a"]`,
		`"unevaluatedProperties":false`, `"unevaluatedItems":false`, `"items":{"$ref":"#"}`, `"additionalProperties":{"$dynamicRef":"#"}`,
		`"allOf":[S,S]`, `"anyOf":[S,S]`, `"oneOf":[S,S]`, `"not":S`, `"if":S,"then":S,"else":S`, `"items":S`, `"prefixItems":[S]`,
		`"contains":S`, `"properties":{"a":S}`, `"patternProperties":{"b":S}`, `"propertyNames":S`, `"dependencies":{"a":S}`,
	}
	if depth == 0 {
		keywords = keywords[:10]
	}
	chosen := rapid.SliceOfN(rapid.SampledFrom(keywords), 0, 3).Draw(t, "keywords")
	return fill("{"+strings.Join(chosen, ",")+"}", "S", func() string { return drawSchema(t, depth-1) })
}

func fill(shape, blank string, draw func() string) string {
	for range strings.Count(shape, blank) {
		shape = strings.Replace(shape, blank, draw(), 1)
	}
	return shape
}

func TestTheLimitsChangeNoVerdict(t *testing.T) {
	testenv.SeedRapid(t)
	rapid.Check(t, func(t *rapid.T) {
		draft := rapid.SampledFrom([]string{"draft/2020-12", "draft/2019-09", "draft-07"}).Draw(t, "draft")
		text := fmt.Sprintf(`{"$schema": "https://json-schema.org/%s/schema", "allOf": [%s]}`, draft, drawSchema(t, 3))
		ours, err := schema.Compile(text)
		testenv.Must(t, err)
		document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		testenv.Must(t, err)
		compiler := jsonschema.NewCompiler()
		testenv.Must(t, compiler.AddResource("urn:plain", document))
		plain := compiler.MustCompile("urn:plain")
		for range 20 {
			answer := drawValue(t, 3)
			value, err := jsonschema.UnmarshalJSON(strings.NewReader(answer))
			testenv.Must(t, err)
			_, got := ours.Check(context.Background(), answer)
			if want := plain.Validate(value); (got == nil) != (want == nil) {
				t.Fatalf("%s under %s gives %v, want %v", answer, text, got, want)
			}
		}
	})
}

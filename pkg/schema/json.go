package schema

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	// Several times what a model can write in one answer.
	maxValues = 500_000
	// The validator works with exact fractions, so 1e999999 would be a million digits.
	maxDigits = 1000
)

var errNotJSON = errors.New("it is not JSON")

// decode reads JSON, but first sees that it is within the limits.
func decode(text string, maxDepth int) (any, error) {
	if !json.Valid([]byte(text)) {
		return nil, errNotJSON
	}
	tokens := json.NewDecoder(strings.NewReader(text))
	tokens.UseNumber()
	depth := 0
	for range maxValues {
		token, err := tokens.Token()
		if err != nil { // the end, since it is valid
			return jsonschema.UnmarshalJSON(strings.NewReader(text))
		}
		switch token {
		case json.Delim('{'), json.Delim('['):
			depth++
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
		if depth > maxDepth {
			return nil, fmt.Errorf("it is nested more than %d deep", maxDepth)
		}
		if number, ok := token.(json.Number); ok && isHuge(number) {
			return nil, fmt.Errorf("it has a number of more than %d digits, or with an exponent beyond that", maxDigits)
		}
	}
	return nil, fmt.Errorf("it has more than %d values", maxValues)
}

func isHuge(number json.Number) bool {
	digits, exponentText, hasExponent := strings.Cut(strings.ToLower(string(number)), "e")
	exponent, err := strconv.Atoi(exponentText)
	return len(digits) > maxDigits || hasExponent && (err != nil || exponent > maxDigits || exponent < -maxDigits)
}

// findDuplicate returns the positions of two equal items. It stands in for the validator's own
// search, which can take minutes and cannot be stopped.
func (c *checker) findDuplicate(items []any) (first, second int, found bool) {
	seen := map[[sha256.Size]byte]int{}
	for i, item := range items {
		hash := sha256.New()
		c.writeCanonical(hash, item)
		digest := [sha256.Size]byte(hash.Sum(nil))
		if earlier, ok := seen[digest]; ok {
			return earlier, i, true
		}
		seen[digest] = i
	}
	return 0, 0, false
}

// writeCanonical writes the same text for values that JSON Schema takes for equal, such as 1 and 1.0.
func (c *checker) writeCanonical(out io.Writer, value any) {
	c.stopIfDue()
	switch value := value.(type) {
	case map[string]any:
		fmt.Fprintf(out, "{%d;", len(value))
		for _, name := range slices.Sorted(maps.Keys(value)) {
			c.writeCanonical(out, name)
			c.writeCanonical(out, value[name])
		}
	case []any:
		fmt.Fprintf(out, "[%d;", len(value))
		for _, item := range value {
			c.writeCanonical(out, item)
		}
	case json.Number:
		exact, _ := new(big.Rat).SetString(string(value)) // decode has checked it
		fmt.Fprintf(out, "%s;", exact)
	default:
		fmt.Fprintf(out, "%#v;", value)
	}
}

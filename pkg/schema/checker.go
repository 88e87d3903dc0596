package schema

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// The library's validator has no limits, cannot be stopped, and checks a value afresh under each
// branch of a oneOf, which for a tree takes time that is exponential in its depth. So each
// subschema is moved behind an extension of ours, which the validator then calls at every step.

const (
	maxCheckTime = 10 * time.Second
	// maxNesting bounds the subschemas that are being checked at once, and maxWidth the items and fields of their values.
	maxNesting = 4000
	maxWidth   = 1_000_000
	// maxRemembered bounds the verdicts that are kept. Those of the last values are the ones that are needed again.
	maxRemembered = 20_000
)

// ErrTooCostly means that a check was given up, so the answer may be right or wrong.
var ErrTooCostly = errors.New("the answer is too costly to check against this schema")

// checker serves one check at a time.
type checker struct {
	root *jsonschema.Schema
	// remembers is false if a verdict could depend on the way by which a subschema was reached.
	remembers bool

	ctx      context.Context
	deadline time.Time
	// explainer is set in the second pass, which finds the words for a failure.
	explainer      *explainer
	verdicts       map[verdictKey]*jsonschema.ValidationError
	nesting, width int
	// current is the address of the object or array that is being checked.
	current uintptr
}

type verdictKey struct {
	step  *step
	value uintptr
}

// abort is the panic by which a check leaves the validator.
type abort struct{ err error }

// attach puts the checker between the validator and each of the subschemas.
func (c *checker) attach(root *jsonschema.Schema, all map[*jsonschema.Schema]bool) {
	c.root = root
	c.remembers = true
	for s := range all {
		if s != root && (s.DynamicAnchor != "" || s.RecursiveAnchor) {
			c.remembers = false
		}
		moved := &step{checker: c, schema: *s, uniqueItems: s.UniqueItems}
		moved.schema.UniqueItems = false
		if s.Format != nil && s.Format.Name == "regex" {
			moved.schema.Format = &jsonschema.Format{Name: "regex", Validate: checkRegexFormat}
		}
		for _, field := range reflect.ValueOf(s).Elem().Fields() {
			if field.CanSet() {
				field.SetZero()
			}
		}
		// What references look at stays.
		s.Location = moved.schema.Location
		s.DynamicAnchor = moved.schema.DynamicAnchor
		s.RecursiveAnchor = moved.schema.RecursiveAnchor
		s.Extensions = []jsonschema.SchemaExt{moved}
	}
}

// check returns nil if the value meets the schema.
func (c *checker) check(ctx context.Context, value any) error {
	c.ctx = ctx
	c.deadline = time.Now().Add(maxCheckTime)
	mismatch, err := c.pass(value, nil)
	if err != nil || mismatch == nil {
		return err
	}
	words := &explainer{}
	mismatch, err = c.pass(value, words)
	if err != nil && !errors.Is(err, ErrTooCostly) {
		return err
	}
	return words.describe(mismatch)
}

func (c *checker) pass(value any, words *explainer) (mismatch *jsonschema.ValidationError, err error) {
	c.explainer = words
	c.verdicts = map[verdictKey]*jsonschema.ValidationError{}
	defer func() {
		c.verdicts = nil
		switch cause := recover().(type) {
		case nil:
		case abort:
			err = cause.err
		default:
			panic(cause)
		}
	}()
	mismatch, _ = errors.AsType[*jsonschema.ValidationError](c.root.Validate(value))
	return mismatch, nil
}

func (c *checker) stopIfDue() {
	if c.ctx.Err() != nil {
		panic(abort{context.Cause(c.ctx)})
	}
	if time.Until(c.deadline) < 0 {
		panic(abort{fmt.Errorf("%w: it takes more than %v", ErrTooCostly, maxCheckTime)})
	}
}

// step checks values against one subschema.
type step struct {
	checker     *checker
	schema      jsonschema.Schema
	uniqueItems bool
}

// Validate implements jsonschema.SchemaExt.
func (s *step) Validate(validator *jsonschema.ValidatorContext, value any) {
	c := s.checker
	c.stopIfDue()
	address, width := identify(value)
	key := verdictKey{step: s, value: address}
	// Past the first subschema for a value, the validator also needs to know which fields each has looked at.
	remembers := c.remembers && width > 0 && address != c.current
	mismatch, known := c.verdicts[key]
	if !known || !remembers {
		mismatch = s.run(validator, value)
	}
	if remembers {
		if len(c.verdicts) >= maxRemembered {
			clear(c.verdicts)
		}
		c.verdicts[key] = mismatch
	}
	if mismatch != nil {
		validator.AddErr(mismatch)
	}
}

func (s *step) run(validator *jsonschema.ValidatorContext, value any) *jsonschema.ValidationError {
	c := s.checker
	address, width := identify(value)
	outer := c.current
	c.current = address
	c.nesting++
	c.width += width
	defer func() {
		c.current = outer
		c.nesting--
		c.width -= width
	}()
	if c.nesting > maxNesting || c.width > maxWidth {
		panic(abort{fmt.Errorf("%w: too many subschemas apply inside one another", ErrTooCostly)})
	}
	mismatch, _ := errors.AsType[*jsonschema.ValidationError](validator.Validate(&s.schema, value, nil))
	if items, isArray := value.([]any); isArray && s.uniqueItems && mismatch == nil {
		if first, second, found := c.findDuplicate(items); found {
			mismatch = &jsonschema.ValidationError{
				InstanceLocation: validator.ValueLocation(),
				ErrorKind:        &kind.UniqueItems{Duplicates: [2]int{first, second}},
			}
		}
	}
	if mismatch == nil {
		return nil
	}
	if c.explainer == nil {
		return unexplained
	}
	return c.explainer.shorten(mismatch, c.stopIfDue)
}

// identify returns the address and the length of an object or an array, and zeros for any other value.
func identify(value any) (address uintptr, length int) {
	switch value.(type) {
	case map[string]any, []any:
		collection := reflect.ValueOf(value)
		return collection.Pointer(), collection.Len()
	}
	return 0, 0
}

package schema

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	maxPatternBytes = 8 << 10
	// A pattern's size is about its length with each repetition written out.
	maxPatternSize = 100_000
	// Some short patterns are slow to read, such as wide ranges that ignore case.
	maxPatternTime = 2 * time.Second
)

// patterns compiles the regular expressions of one schema, within a budget for them all.
type patterns struct {
	checker  *checker
	compiled map[string]*pattern
	size     int
	spent    time.Duration
	// err is the limit that was passed. The validator would bury it under the pattern's text.
	err error
}

func (p *patterns) compile(text string) (jsonschema.Regexp, error) {
	if known := p.compiled[text]; known != nil {
		return known, nil
	}
	if p.err != nil {
		return nil, p.err
	}
	if len(text) > maxPatternBytes {
		p.err = fmt.Errorf("a pattern has more than %d bytes", maxPatternBytes)
		return nil, p.err
	}
	start := time.Now()
	defer func() { p.spent += time.Since(start) }()
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, err
	}
	size := sizeOf(tree)
	p.size += size
	if p.size > maxPatternSize || p.spent > maxPatternTime {
		p.err = fmt.Errorf("with repetitions written out, its patterns pass %d parts: use maxLength for a length", maxPatternSize)
		return nil, p.err
	}
	compiled, err := regexp.Compile(text)
	if err != nil {
		return nil, err
	}
	p.compiled[text] = &pattern{Regexp: compiled, size: size, checker: p.checker}
	return p.compiled[text], nil
}

func sizeOf(tree *syntax.Regexp) int {
	size := 1 + len(tree.Rune)
	if tree.Op == syntax.OpCharClass {
		size = 1 + len(tree.Rune)/32 // its ranges are one part, though they take memory
	}
	for _, inner := range tree.Sub {
		size += sizeOf(inner)
	}
	if tree.Op == syntax.OpRepeat {
		size *= max(tree.Min, tree.Max, 1)
	}
	return size
}

// checkRegexFormat is the format "regex", for a text in an answer. That is only read, never compiled.
func checkRegexFormat(value any) error {
	text, _ := value.(string)
	if len(text) > maxPatternBytes {
		return fmt.Errorf("it has more than %d bytes", maxPatternBytes)
	}
	_, err := syntax.Parse(text, syntax.Perl)
	return err
}

// pattern is a regular expression whose matching can be stopped.
type pattern struct {
	*regexp.Regexp
	size    int
	checker *checker
}

// MatchString takes, at worst, the pattern's size times the text's length in steps.
func (p *pattern) MatchString(text string) bool {
	const quickSteps = 1 << 20
	p.checker.stopIfDue()
	if len(text) < quickSteps/p.size {
		return p.Regexp.MatchString(text)
	}
	return p.MatchReader(stoppableReader{text: strings.NewReader(text), checker: p.checker})
}

type stoppableReader struct {
	text    *strings.Reader
	checker *checker
}

func (r stoppableReader) ReadRune() (rune, int, error) {
	r.checker.stopIfDue()
	return r.text.ReadRune()
}

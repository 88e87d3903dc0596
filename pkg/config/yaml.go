package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/agentshim/agentshim/pkg/job"
)

const maxFileBytes = 16 << 20

// ReadYAML reads a file of ours. An error gives the line, and does not quote what may be a secret.
func ReadYAML(file string, into any) error {
	if info, err := os.Stat(file); err == nil && info.Size() > maxFileBytes {
		return fmt.Errorf("%s has more than %d MiB", file, maxFileBytes>>20)
	}
	text, err := ReadText(file)
	if err != nil {
		return err
	}
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return fmt.Errorf("%s is not UTF-8: save it as that", file)
	}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.KnownFields(true)
	var second any
	if err = decoder.Decode(into); err == nil && decoder.Decode(&second) == nil && second != nil {
		return fmt.Errorf("%s holds more than one document: remove the second ---", file)
	}
	if err == nil || errors.Is(err, io.EOF) {
		return nil
	}
	if _, parsed := errors.AsType[*yaml.TypeError](err); !parsed && likelySlip(text) != "" {
		return fmt.Errorf("%s, %s", file, likelySlip(text))
	}
	message := unknownField.ReplaceAllString(strings.TrimPrefix(err.Error(), "yaml: "), `there is no key "$1": check its spelling`)
	message = wrongType.ReplaceAllString(message, "this value is of the wrong kind ($1): numbers, true and false go without quotes, and a list in [ ]")
	return fmt.Errorf("%s, %s", file, job.OneLine(strings.TrimPrefix(message, "unmarshal errors:"), 1000))
}

// likelySlip names what editors and web pages leave in a file, and what the parser has no clear words for.
func likelySlip(text string) string {
	for i, line := range strings.Split(text, "\n") {
		switch {
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			return fmt.Sprintf("line %d is indented with a tab: use spaces", i+1)
		case strings.Contains(line, ":\u00a0"), strings.HasPrefix(strings.TrimLeft(line, " -"), "\u00a0"):
			return fmt.Sprintf("line %d has a no-break space: use a plain one", i+1)
		case strings.HasPrefix(line, "```"):
			return fmt.Sprintf("line %d is a Markdown fence: remove it", i+1)
		}
	}
	return ""
}

// The library's own words for these name our Go types, and quote the value.
var (
	unknownField = regexp.MustCompile(`field (.+) not found in type \S+`)
	wrongType    = regexp.MustCompile(`cannot unmarshal !!(\w+).* into \S+`)
)

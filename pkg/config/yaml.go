package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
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
	decoder := yaml.NewDecoder(strings.NewReader(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)), yaml.Strict())
	if err = decoder.Decode(into); err == nil && decoder.Decode(new(any)) == nil {
		return fmt.Errorf("%s holds more than one document: remove the second ---", file)
	}
	if located, ok := errors.AsType[yaml.Error](err); ok && located.GetToken() != nil {
		return fmt.Errorf("%s, line %d: %s", file, located.GetToken().Position.Line, located.GetMessage())
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %s", file, yaml.FormatError(err, false, false))
	}
	return nil
}

package config

import (
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadText reads a file as an editor may have saved it. See DecodeText.
func ReadText(file string) (string, error) {
	raw, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	return DecodeText(raw)
}

// DecodeText converts text that starts with a byte order mark to UTF-8 without one. Other bytes are returned as they are.
func DecodeText(raw []byte) (string, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	return string(text), err
}

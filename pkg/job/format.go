package job

import (
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// CutBytes returns the longest start of text that has at most limit bytes and splits no character.
func CutBytes(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	// The bound keeps invalid UTF-8 from being cut by more than one character's length.
	shortest := max(limit-utf8.UTFMax+1, 0)
	end := limit
	for end > shortest && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}

// CutChars returns the first limit characters of text.
func CutChars(text string, limit int) string {
	for at := range text {
		if limit == 0 {
			return text[:at]
		}
		limit--
	}
	return text
}

// OneLine returns up to limit characters from the start of text, with no line break or control character.
func OneLine(text string, limit int) string {
	isGap := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }
	start := CutChars(text, 4*limit) // the text may be huge
	words := strings.FieldsFunc(start, isGap)
	// The copy keeps the result from holding all of a huge text in memory.
	return strings.Clone(CutChars(strings.Join(words, " "), limit))
}

// Timestamp formats a time as ISO 8601 in UTC with milliseconds, or returns "" for the zero time.
func Timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02T15:04:05.000Z")
}

// LastBytes returns the end of a text, with at most limit bytes and no part of a character.
func LastBytes(text string, limit int) string {
	start := max(len(text)-limit, 0)
	for start > 0 && start < len(text) && !utf8.RuneStart(text[start]) {
		start++
	}
	return text[start:]
}

package job

import "unicode/utf8"

// Text is a prompt or an answer. A short one lies in the record, a long one on the bus.
type Text struct {
	Inline string `json:"inline,omitempty"`
	Blob   *Blob  `json:"blob,omitempty"`
}

// CutBytes returns the longest start of text that has at most limit bytes and splits no character.
func CutBytes(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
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

package lines

import "unicode/utf8"

// keptOfEachString is how many bytes of a string survive once half of the limit is used.
const keptOfEachString = 128

// shortener copies JSON and drops the ends of long strings, so that a huge tool result loses its
// text while the message around it can still be read. It never splits a character or an escape
// inside a string. Whatever still does not fit the limit is dropped, which leaves invalid JSON.
type shortener struct {
	out   []byte
	limit int

	inString bool
	// afterBackslash and hexDigitsLeft track an escape in the current string.
	afterBackslash bool
	hexDigitsLeft  int
	// length counts the bytes since the last quote.
	length int
	// dropping is set from the cut in a string until its closing quote.
	dropping bool
}

func (s *shortener) write(piece []byte) {
	for _, b := range piece {
		s.scan(b)
		if !s.dropping && len(s.out) < s.limit {
			s.out = append(s.out, b)
		}
	}
}

// scan advances the state by one byte of input.
func (s *shortener) scan(b byte) {
	switch {
	case s.afterBackslash:
		s.afterBackslash = false
		if b == 'u' {
			s.hexDigitsLeft = 4
		}
	case s.hexDigitsLeft > 0:
		s.hexDigitsLeft--
	case b == '"':
		s.inString = !s.inString
		s.length = 0
		s.dropping = false
	case s.inString:
		if utf8.RuneStart(b) && s.length >= keptOfEachString && len(s.out) >= s.limit/2 {
			s.dropping = true
		}
		s.afterBackslash = b == '\\'
	}
	s.length++
}

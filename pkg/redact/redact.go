// Package redact keeps known secrets out of text.
package redact

import "strings"

const mask = "[redacted]"

// Secrets are the values to keep out, longest first.
type Secrets []string

// String masks each secret in text.
func (s Secrets) String(text string) string {
	for _, secret := range s {
		text = strings.ReplaceAll(text, secret, mask)
	}
	return text
}

// Split is String for text that goes on. It holds back an end that may be the start of a secret,
// to be put before the next piece.
func (s Secrets) Split(text string) (safe, held string) {
	text = s.String(text)
	cut := len(text)
	for _, secret := range s {
		for at := max(len(text)-len(secret)+1, 0); at < cut; at++ {
			if strings.HasPrefix(secret, text[at:]) {
				cut = at
			}
		}
	}
	return text[:cut], text[cut:]
}

package service

import (
	"errors"

	"github.com/agentshim/agentshim/pkg/api"
)

// textRange is one page of a text, as a call asks for it.
type textRange struct {
	offset int
	size   pageSize
}

func parseTextRange(conn Connection, args api.TextRange) (textRange, error) {
	if args.Offset < 0 {
		return textRange{}, errors.New("offset must be 0 or more")
	}
	limits := Limits{MaxChars: args.MaxChars}
	if err := limits.Check(); err != nil {
		return textRange{}, err
	}
	return textRange{offset: count(args.Offset), size: pageSizeOf(conn, limits.withDefaults(conn.Defaults).MaxChars)}, nil
}

// of returns the page of the whole text.
func (r textRange) of(whole string) api.TextPage {
	text, next := r.size.cut(whole, r.offset)
	return api.TextPage{Text: text, NextOffset: nullIfZero(next)}
}

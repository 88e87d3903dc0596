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

package service

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/config"
)

// The checks here take the argument's name, since their errors have to say which argument is wrong.

func checkPrompt(settings *config.Settings, name, prompt string) error {
	if strings.TrimSpace(prompt) == "" {
		return fmt.Errorf("%s is empty", name)
	}
	return checkLength(name, prompt, settings.MaxPromptChars, "SHIM_MAX_PROMPT_CHARS")
}

func checkID(settings *config.Settings, name, id string) error {
	return checkLength(name, id, settings.MaxIDChars, "SHIM_MAX_ID_CHARS")
}

func checkLength(name, value string, limit config.Count, limitSource string) error {
	if length := utf8.RuneCountInString(value); length > int(limit) {
		return fmt.Errorf("%s has %d characters, and the limit is %d (%s)", name, length, limit, limitSource)
	}
	return nil
}

func parseTurn(name string, given float64) (int, error) {
	if given < 1 || given > math.MaxInt32 || given != math.Trunc(given) {
		return 0, fmt.Errorf("%s must be the number of a turn, from 1, as a result gives it", name)
	}
	return int(given), nil
}

// parseChoice returns the choice that was given in any letter case, or the first choice if none was given.
func parseChoice(name, given string, choices ...string) (string, error) {
	if given == "" {
		return choices[0], nil
	}
	for _, choice := range choices {
		if strings.EqualFold(choice, strings.TrimSpace(given)) {
			return choice, nil
		}
	}
	return "", fmt.Errorf("%s must be one of %s", name, strings.Join(choices, ", "))
}

const (
	defaultListLimit = 50
	// MaxListLimit is the most entries that one page of a list has.
	MaxListLimit = 1000
)

var cursorPattern = regexp.MustCompile(`^([0-9a-f]{16}/[0-9a-f]{8,32})?$`)

func parseListPage(args api.ListLimit, cursor string) (broker.Page, error) {
	page := broker.Page{Cursor: cursor, Limit: defaultListLimit}
	if args.Limit != nil {
		if *args.Limit < 1 {
			return broker.Page{}, errors.New("limit must be 1 or more")
		}
		page.Limit = int(min(*args.Limit, MaxListLimit))
	}
	if !cursorPattern.MatchString(cursor) {
		return broker.Page{}, errors.New("cursor must be the nextCursor of an earlier page")
	}
	return page, nil
}

func nullIfZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

package config

import (
	"errors"
	"fmt"
	"strings"
)

// alias is a variable of codex-gemini-mcp, which agentshim can replace, with our equivalent.
type alias struct {
	theirs string
	ours   string
	// convert returns our value for theirs, or "" to leave ours unset.
	convert func(string) (string, error)
}

// If two aliases set the same variable, the first wins.
var aliases = []alias{
	{"MCP_CODEX_DEFAULT_MODEL", "SHIM_CODEX_MODEL", unchanged},
	{"MCP_GEMINI_DEFAULT_MODEL", "SHIM_GEMINI_MODEL", unchanged},
	{"MCP_RUNTIME_DIR", "SHIM_DATA_DIR", unchanged},
	{"MCP_LOG_DIR", "SHIM_LOG_DIR", unchanged},
	{"MCP_LOG_FULL_TEXT", "SHIM_LOG_TEXT", ifOn("full")},
	{"MCP_LOG_PREVIEW", "SHIM_LOG_TEXT", ifOn("preview")},
	{"MCP_CLI_TIMEOUT_MS", "SHIM_JOB_TIMEOUT_S", millisecondsToSeconds},
	{"MCP_MAX_OUTPUT_BYTES", "SHIM_MAX_REPLY_BYTES", checkedCount},
}

// applyAliases sets each of our variables in env that is unset and has an alias that is set.
func applyAliases(env map[string]string) error {
	var errs []error
	for _, alias := range aliases {
		given := strings.TrimSpace(env[alias.theirs])
		if given == "" || env[alias.ours] != "" {
			continue
		}
		value, err := alias.convert(given)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s is %q: %w", alias.theirs, given, err))
		} else if value != "" {
			env[alias.ours] = value
		}
	}
	return errors.Join(errs...)
}

func unchanged(value string) (string, error) { return value, nil }

// ifOn converts a switch that is on to the word.
func ifOn(word string) func(string) (string, error) {
	return func(value string) (string, error) {
		var on Switch
		if err := on.UnmarshalText([]byte(value)); err != nil || !on {
			return "", err
		}
		return word, nil
	}
}

func checkedCount(value string) (string, error) {
	return value, new(Count).UnmarshalText([]byte(value))
}

// millisecondsToSeconds uses an exponent, because Seconds refuses a number such as 1.500 as ambiguous.
func millisecondsToSeconds(value string) (string, error) {
	count, err := checkedCount(value)
	return count + "e-3", err
}

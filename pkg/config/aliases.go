package config

import (
	"errors"
	"fmt"
	"strings"
)

// applyAliases turns codex-gemini-mcp's variables into ours, where ours are not set.
func applyAliases(env map[string]string) error {
	same := func(value string) (string, error) { return value, nil }
	when := func(text string) func(string) (string, error) {
		return func(value string) (string, error) {
			var on Switch
			if err := on.UnmarshalText([]byte(value)); err != nil || !on {
				return "", err
			}
			return text, nil
		}
	}
	count := func(format string) func(string) (string, error) {
		return func(value string) (string, error) {
			return fmt.Sprintf(format, value), new(Count).UnmarshalText([]byte(value))
		}
	}
	var errs []error
	for _, alias := range []struct {
		theirs, ours string
		convert      func(string) (string, error)
	}{
		{"MCP_CODEX_DEFAULT_MODEL", "SHIM_CODEX_MODEL", same},
		{"MCP_GEMINI_DEFAULT_MODEL", "SHIM_GEMINI_MODEL", same},
		{"MCP_RUNTIME_DIR", "SHIM_DATA_DIR", same},
		{"MCP_LOG_DIR", "SHIM_LOG_DIR", same},
		{"MCP_LOG_FULL_TEXT", "SHIM_LOG_TEXT", when("full")},
		{"MCP_LOG_PREVIEW", "SHIM_LOG_TEXT", when("preview")},
		{"MCP_CLI_TIMEOUT_MS", "SHIM_JOB_TIMEOUT_S", count("%se-3")},
		{"MCP_MAX_OUTPUT_BYTES", "SHIM_MAX_REPLY_BYTES", count("%s")},
	} {
		given := strings.TrimSpace(env[alias.theirs])
		if given == "" || env[alias.ours] != "" {
			continue
		}
		if value, err := alias.convert(given); err != nil {
			errs = append(errs, fmt.Errorf("%s is %q: %w", alias.theirs, given, err))
		} else if value != "" {
			env[alias.ours] = value
		}
	}
	return errors.Join(errs...)
}

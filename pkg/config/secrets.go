package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// VendorKeys returns the variables that hold a model vendor's credentials.
func VendorKeys() []string {
	return []string{
		"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN",
		"OPENAI_API_KEY", "CODEX_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY",
	}
}

// secretNames returns the variables that may come from a file that NAME_FILE names.
func (s *Settings) secretNames() []string {
	names := append(VendorKeys(), "SHIM_TOKEN", "SHIM_NATS_URL", "SHIM_REDIS_URL", "SHIM_NATS_PASSWORD", "SHIM_REDIS_PASSWORD",
		"SHIM_GIT_TOKEN", "SHIM_GIT_SSH_KEY", "SHIM_GIT_KNOWN_HOSTS")
	for _, agent := range s.Agents() {
		names = append(names, AgentVariable(agent, "TOKEN"))
		if key := s.Custom.Agents[agent].KeyEnv; key != "" && !slices.Contains(names, key) {
			names = append(names, key)
		}
	}
	return names
}

// IsSecret reports whether a variable holds a secret.
func (s *Settings) IsSecret(name string) bool { return slices.Contains(s.secretNames(), name) }

func (s *Settings) readSecretFiles() error {
	var errs []error
	for _, name := range s.secretNames() {
		file := s.Env[name+"_FILE"]
		if file == "" {
			continue
		}
		secret, err := ReadText(file)
		switch secret = strings.TrimSpace(secret); {
		case s.Env[name] != "":
			errs = append(errs, fmt.Errorf("both %s and %[1]s_FILE are set: unset one", name))
		case err != nil:
			errs = append(errs, fmt.Errorf("%s_FILE: %w", name, err))
		case secret == "" || strings.ContainsAny(secret, "\r\n") && name != "SHIM_GIT_SSH_KEY" && name != "SHIM_GIT_KNOWN_HOSTS":
			errs = append(errs, fmt.Errorf("%s_FILE: %s must hold the value alone, on one line", name, file))
		}
		delete(s.Env, name+"_FILE")
		s.Env[name], s.SecretFiles = secret, append(s.SecretFiles, file)
	}
	return errors.Join(errs...)
}

// Secrets returns the values that must show in no log, error or result. One too short to be told
// from an ordinary word is left out.
func (s *Settings) Secrets() (values []string) {
	const leastBytes = 8
	for name, value := range s.Env {
		if s.IsSecret(name) && !strings.HasSuffix(name, "_URL") || strings.HasPrefix(name, "AWS_") && (strings.Contains(name, "SECRET") || strings.Contains(name, "TOKEN")) {
			values = append(values, value)
		}
		if !strings.HasSuffix(name, "_URL") && !strings.HasSuffix(strings.ToUpper(name), "_PROXY") {
			continue
		}
		for address := range strings.SplitSeq(value, ",") {
			if parsed, err := url.Parse(address); err == nil {
				password, _ := parsed.User.Password()
				values = append(values, password, url.QueryEscape(password))
			}
		}
	}
	values = slices.DeleteFunc(values, func(value string) bool { return len(value) < leastBytes })
	slices.SortFunc(values, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }) // one may start with another
	return slices.Compact(values)
}

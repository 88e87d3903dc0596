package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/redact"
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

// Secrets returns the values that must show in no log, error or result, longest first.
func (s *Settings) Secrets() []string {
	var found redact.Finder
	found.Add(s.Token) // `serve` may have made it
	for name, value := range s.Env {
		if s.IsSecret(name) && !strings.HasSuffix(name, "_URL") {
			found.Add(value)
		}
		found.AddVariable(name, value)
	}
	if s.GitToken != "" {
		user, token, hasUser := strings.Cut(s.GitToken, ":")
		if !hasUser {
			user = "x-access-token"
			token = s.GitToken
		}
		found.AddLogin(user, token)
	}
	for line := range strings.Lines(s.GitSSHKey) {
		if !strings.HasPrefix(line, "-----") {
			found.Add(strings.TrimSpace(line))
		}
	}
	for _, agent := range s.Custom.Agents {
		agent.findSecrets(&found)
	}
	return found.Secrets()
}

func (a Agent) findSecrets(found *redact.Finder) {
	for name, value := range a.Env {
		found.AddVariable(name, value)
	}
	for _, server := range a.MCPServers {
		found.AddURLs(server.URL, true)
		for name, value := range server.Headers {
			found.AddHeader(name, value)
		}
		for name, value := range server.Env {
			found.AddVariable(name, value)
		}
	}
}

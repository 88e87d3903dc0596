package config

import (
	"errors"
	"fmt"
	"maps"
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

// secretNames returns the variables that hold secrets. Each may instead come from the file that NAME_FILE names.
func secretNames(custom Custom) []string {
	names := append(VendorKeys(),
		"SHIM_TOKEN", "SHIM_NATS_URL", "SHIM_REDIS_URL", "SHIM_NATS_PASSWORD", "SHIM_REDIS_PASSWORD",
		"SHIM_BLOB_URL", "SHIM_BLOB_FALLBACK_URL", "SHIM_BLOB_ACCESS_KEY", "SHIM_BLOB_SECRET_KEY", "SHIM_BLOB_SESSION_TOKEN",
		"SHIM_GIT_TOKEN", "SHIM_GIT_SSH_KEY", "SHIM_GIT_KNOWN_HOSTS", "AWS_BEARER_TOKEN_BEDROCK", "SHIM_NOTIFY_SECRET",
		"SHIM_FORGE_TOKEN", "SHIM_GITHUB_APP_KEY")
	for _, agent := range custom.agentNames() {
		names = append(names, AgentVariable(agent, "TOKEN"))
		if key := custom.Agents[agent].KeyEnv; key != "" && !slices.Contains(names, key) {
			names = append(names, key)
		}
	}
	return names
}

// IsSecret reports whether a variable holds a secret.
func (s *Settings) IsSecret(name string) bool { return slices.Contains(secretNames(s.Custom), name) }

// inlineSecretFiles replaces each NAME_FILE in env by NAME with the file's content, and returns the files.
func inlineSecretFiles(env map[string]string, names []string) ([]string, error) {
	var files []string
	var errs []error
	for _, name := range names {
		file := env[name+"_FILE"]
		if file == "" {
			continue
		}
		secret, err := readSecretFile(name, file)
		if env[name] != "" {
			err = fmt.Errorf("both %s and %[1]s_FILE are set: unset one", name)
		}
		errs = append(errs, err)
		files = append(files, file)
		env[name] = secret
		delete(env, name+"_FILE")
	}
	return files, errors.Join(errs...)
}

// readSecretFile returns what it could read even with an error, so that it can be masked.
func readSecretFile(name, file string) (string, error) {
	text, err := ReadText(file)
	if err != nil {
		return "", fmt.Errorf("%s_FILE: %w", name, err)
	}
	secret := strings.TrimSpace(text)
	mayHaveLines := name == "SHIM_GIT_SSH_KEY" || name == "SHIM_GIT_KNOWN_HOSTS" || name == "SHIM_GITHUB_APP_KEY"
	if secret == "" || !mayHaveLines && strings.ContainsAny(secret, "\r\n") {
		return secret, fmt.Errorf("%s_FILE: %s must hold the value alone, on one line", name, file)
	}
	return secret, nil
}

// Secrets returns the values that must not appear in any log, error or result, longest first.
func (s *Settings) Secrets() []string {
	var found redact.Finder
	found.Add(s.Token) // It is not in Env if `serve` has made it.
	names := secretNames(s.Custom)
	env := maps.Clone(s.Env)
	// A user with no password counts as a token, so these are taken as they are once the passwords have been put in.
	for name, complete := range map[string]string{"SHIM_NATS_URL": s.NATSURL, "SHIM_REDIS_URL": s.RedisURL} {
		if complete != "" && env[name] != "" {
			found.AddURLs(env[name], false) // It may have a password that the other replaces.
			env[name] = complete
		}
	}
	for name, value := range env {
		// Of a URL only the credentials are secret, and AddVariable finds those.
		if slices.Contains(names, name) && !strings.HasSuffix(name, "_URL") {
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
	for line := range strings.Lines(s.GitSSHKey + "\n" + s.GitHubAppKey) {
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

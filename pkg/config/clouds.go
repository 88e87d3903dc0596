package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// CodexProviderVariable chooses one of Codex's built-in providers, for which the CLI has no variable of its own.
const CodexProviderVariable = "SHIM_CODEX_PROVIDER"

// Codex's names for Bedrock's two kinds of endpoint.
const (
	CodexMantle  = "amazon-bedrock"
	CodexRuntime = "amazon-bedrock-runtime"
)

// IsOn reports whether Claude Code takes a variable's value for true.
func IsOn(value string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(strings.TrimSpace(value)))
}

func (s *Settings) usesBedrock() bool {
	return IsOn(s.Env["CLAUDE_CODE_USE_BEDROCK"]) || IsOn(s.Env["CLAUDE_CODE_USE_MANTLE"]) || s.Env[CodexProviderVariable] != ""
}

func (s *Settings) usesVertex() bool {
	return IsOn(s.Env["CLAUDE_CODE_USE_VERTEX"]) || s.Env["GOOGLE_GENAI_USE_VERTEXAI"] == "true"
}

func (s *Settings) checkCodexProvider() error {
	if provider := s.Env[CodexProviderVariable]; provider != "" && provider != CodexMantle && provider != CodexRuntime {
		return fmt.Errorf("%s is %q: set it to %s or %s, or unset it", CodexProviderVariable, provider, CodexMantle, CodexRuntime)
	}
	return nil
}

// EnvWithoutClouds returns Env without the variables that lead to the credentials of a cloud that serves a model.
// It is the same for all agents, since those of one process would otherwise see each other's.
func (s *Settings) EnvWithoutClouds() map[string]string {
	var prefixes []string
	if s.usesBedrock() {
		prefixes = append(prefixes, "AWS_")
	}
	if s.usesVertex() {
		prefixes = append(prefixes, "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_API_KEY", "GOOGLE_CLOUD_ACCESS_TOKEN")
		prefixes = append(prefixes, "CLOUDSDK_", "GCE_METADATA_")
	}
	env := maps.Clone(s.Env)
	maps.DeleteFunc(env, func(name, _ string) bool {
		isRegion := name == "AWS_REGION" || name == "AWS_DEFAULT_REGION"
		return !isRegion && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	})
	return env
}

// CloudPaths returns the files and folders with the credentials of a cloud that serves a model. A confined agent must not read them.
func (s *Settings) CloudPaths() []string {
	var paths []string
	if s.usesBedrock() {
		paths = append(paths, s.awsPaths()...)
	}
	if s.usesVertex() {
		paths = append(paths, s.googlePaths()...)
	}
	var absolute []string
	for _, path := range paths {
		if resolved, err := filepath.Abs(path); path != "" && err == nil {
			absolute = append(absolute, resolved)
		}
	}
	return absolute
}

var profileTokenFile = regexp.MustCompile(`(?m)^\s*web_identity_token_file\s*=\s*(.*\S)`)

func (s *Settings) awsPaths() []string {
	folder := filepath.Join(s.Home(), ".aws")
	profileFiles := []string{
		cmp.Or(s.Env["AWS_CONFIG_FILE"], ifExists(filepath.Join(folder, "config"))),
		cmp.Or(s.Env["AWS_SHARED_CREDENTIALS_FILE"], ifExists(filepath.Join(folder, "credentials"))),
	}
	paths := []string{ifExists(folder), s.Env["AWS_WEB_IDENTITY_TOKEN_FILE"], s.Env["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"]}
	for _, file := range profileFiles {
		paths = append(paths, file)
		profiles, _ := ReadText(file) // The worker reports a file that it needs and cannot read.
		for _, match := range profileTokenFile.FindAllStringSubmatch(profiles, -1) {
			paths = append(paths, match[1])
		}
	}
	return paths
}

func (s *Settings) googlePaths() []string {
	file := GoogleCredentialsFile(s.Env)
	var federation struct {
		Source struct{ File string } `json:"credential_source"`
	}
	content, _ := ReadText(file) // The worker reports a file that it cannot read or parse.
	_ = json.Unmarshal([]byte(content), &federation)
	return []string{ifExists(gcloudDir(s.Env)), file, federation.Source.File}
}

// GoogleCredentialsFile returns the file with Google's application default credentials, or "" if there is none.
func GoogleCredentialsFile(env map[string]string) string {
	return cmp.Or(env["GOOGLE_APPLICATION_CREDENTIALS"], ifExists(filepath.Join(gcloudDir(env), "application_default_credentials.json")))
}

func gcloudDir(env map[string]string) string {
	return cmp.Or(env["CLOUDSDK_CONFIG"], filepath.Join(cmp.Or(env["HOME"], "/"), ".config", "gcloud"))
}

// ifExists returns the path, or "" if nothing is there.
func ifExists(path string) string {
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	return path
}

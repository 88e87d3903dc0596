package config_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
)

func TestOnlyACloudThatServesAModelHasItsCredentialsHidden(t *testing.T) {
	dir := t.TempDir()
	testenv.Write(t, dir+"/.aws/config", "[profile pod]\nweb_identity_token_file = /aws/token\n")
	testenv.Write(t, dir+"/google.json", `{"credential_source": {"file": "/google/token"}}`)
	awsPaths := []string{dir + "/.aws", dir + "/.aws/config", "/aws/token"}
	googlePaths := []string{dir + "/google.json", "/google/token"}
	for choice, want := range map[string]struct {
		hidden string
		paths  []string
	}{
		"CLAUDE_CODE_USE_BEDROCK=0":          {},
		"CLAUDE_CODE_USE_BEDROCK=1":          {"AWS_PROFILE", awsPaths},
		"SHIM_CODEX_PROVIDER=amazon-bedrock": {"AWS_PROFILE", awsPaths},
		"CLAUDE_CODE_USE_VERTEX=true":        {"GOOGLE_APPLICATION_CREDENTIALS", googlePaths},
		"GOOGLE_GENAI_USE_VERTEXAI=true":     {"GOOGLE_APPLICATION_CREDENTIALS", googlePaths},
	} {
		s := mustLoad(t, choice, "HOME="+dir, "AWS_PROFILE=pod", "AWS_REGION=eu-west-1", "GOOGLE_APPLICATION_CREDENTIALS="+googlePaths[0])
		left := s.EnvWithoutClouds()
		for name := range s.Env {
			if _, isLeft := left[name]; isLeft == (name == want.hidden) {
				t.Errorf("with %s, agents may get %s: %v", choice, name, isLeft)
			}
		}
		if got := s.CloudPaths(); !slices.Equal(got, want.paths) {
			t.Errorf("with %s the secret paths are %q, want %q", choice, got, want.paths)
		}
	}
}

func TestAnUnknownProviderForCodexIsRefused(t *testing.T) {
	if _, err := load("SHIM_CODEX_PROVIDER=bedrock"); err == nil || !strings.Contains(err.Error(), "amazon-bedrock") {
		t.Errorf("the error is %v", err)
	}
}

package config_test

import (
	"encoding/base64"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/redact"
)

func mask(env map[string]string, text string) string {
	settings, _ := config.Load(env) // The errors about bad settings are masked too.
	return redact.Secrets(settings.Secrets()).String(text)
}

func TestEachFormOfSecretIsMasked(t *testing.T) {
	const secret = "the-s3cret-value"
	for _, setting := range []string{
		"SHIM_NATS_URL=nats://%@host", "SHIM_NATS_URL=tls://a:4222, tls://%@b:4222",
		"SHIM_NATS_URL=%@host:4222", "SHIM_NATS_URL=user:%@host",
		"SHIM_NATS_URL=nats://%:@host", "SHIM_NATS_URL=nats://user:a/%@host", "SHIM_NATS_URL=nats://user:%@bad host",
		"SHIM_REDIS_URL=redis://%@host", "SHIM_REDIS_URL=redis://host?master_name=m&password=%", "SHIM_REDIS_URL=unix:///socket?password=%",
		"HTTPS_PROXY=user:%@proxy:3128", "all_proxy=socks5://%@proxy", "OPENAI_BASE_URL=https://%@host/v1",
		"GOOGLE_GEMINI_BASE_URL=https://host/?api-key=%", "SHIM_GIT_TOKEN=user:%",
		"OTEL_EXPORTER_OTLP_ENDPOINT=https://1234:%@host", "OTEL_EXPORTER_OTLP_HEADERS=a=b, x-honeycomb-team=%",
		"OTEL_EXPORTER_OTLP_TRACES_HEADERS=Authorization=Bearer+%", "ANTHROPIC_CUSTOM_HEADERS=X-Tenant: a\nAuthorization: Bearer %",
		"AWS_BEARER_TOKEN_BEDROCK=%", "ANTHROPIC_FOUNDRY_API_KEY=%", "NPM_TOKEN=%",
	} {
		name, value, _ := strings.Cut(strings.NewReplacer("%", secret, "+", "%20").Replace(setting), "=")
		if shown := mask(map[string]string{name: value}, value+" "+secret); strings.Contains(shown, secret) {
			t.Errorf("%s shows as %s", setting, shown)
		}
	}
}

func TestTheAgentsFilesSecretsAreMasked(t *testing.T) {
	file := filepath.Join(t.TempDir(), "agents.yaml")
	testenv.Write(t, file, `agents:
  claude:
    env: {NPM_TOKEN: first-s3cret-value}
    mcp_servers:
      remote: {url: "https://host/mcp?token=second-s3cret", headers: {Authorization: Bearer third-s3cret}}
      local: {command: [server], env: {DATABASE_URL: "postgres://user:fourth-s3cret@host"}}`)
	shown := mask(map[string]string{"SHIM_AGENTS_FILE": file}, "first-s3cret-value second-s3cret third-s3cret fourth-s3cret")
	if strings.Contains(shown, "s3cret") {
		t.Error(shown)
	}
}

func TestAShortPasswordIsMaskedInItsURL(t *testing.T) {
	const address = "http://user:pw@proxy"
	if shown := mask(map[string]string{"HTTP_PROXY": address}, address+" pwd"); shown != "http://[redacted]proxy pwd" {
		t.Error(shown)
	}
}

func TestOrdinarySettingsAreNotMasked(t *testing.T) {
	const text = "the-organisation production application/json postgres /var/run/secrets/token default-user 2024-10-21 mymaster"
	env := map[string]string{
		"REPO_URL":                    "https://the-organisation@dev.azure.com/x",
		"OTEL_EXPORTER_OTLP_HEADERS":  "x-dataset=production,accept=application/json",
		"POSTGRES_PASSWORD":           "postgres",
		"AWS_WEB_IDENTITY_TOKEN_FILE": "/var/run/secrets/token",
		"SHIM_REDIS_URL":              "redis://default-user:long-password@host?master_name=mymaster",
		"OPENAI_BASE_URL":             "https://host?api-version=2024-10-21",
	}
	if shown := mask(env, text); shown != text {
		t.Error(shown)
	}
}

func TestAPlainWordIsMaskedOnlyInTheURLWhosePasswordItIs(t *testing.T) {
	file := filepath.Join(t.TempDir(), "agents.yaml")
	testenv.Write(t, file, `agents:
  claude:
    env:
      DATABASE_URL: "postgres://postgres:postgres@db"
      CACHE_URL: "redis://:password@cache"
      CQL_URL: "cql://db?keyspace=production"
    mcp_servers:
      remote: {url: "https://host/mcp?author=everyone", headers: {X-Auth-Type: internal}}`)
	env := map[string]string{"SHIM_AGENTS_FILE": file}
	const answer = "Change the internal postgres password in production for everyone."
	if shown := mask(env, answer); shown != answer {
		t.Error(shown)
	}
	if shown := mask(env, "redis://:password@cache"); shown != "redis://[redacted]cache" {
		t.Error(shown)
	}
}

func TestAPasswordIsMaskedHoweverItIsEncoded(t *testing.T) {
	testenv.SeedRapid(t)
	rapid.Check(t, func(t *rapid.T) {
		password := rapid.StringMatching(`X[a-z0-9 @:/?#%&+=,"\\<$ü]{8,20}X`).Draw(t, "password")
		login := url.UserPassword("user", password).String()
		given := rapid.SampledFrom([]string{login, "user:" + strings.ReplaceAll(url.QueryEscape(password), "+", "%20")}).Draw(t, "login")
		basic := base64.StdEncoding.EncodeToString([]byte("user:" + password))
		for _, form := range []string{password, given, login, url.QueryEscape(password), basic} {
			shown := mask(map[string]string{"HTTPS_PROXY": "http://" + given + "@proxy"}, form)
			if strings.TrimPrefix(shown, "user:") != "[redacted]" {
				t.Fatalf("%s shows as %s", form, shown)
			}
		}
	})
}

func FuzzFindingSecretsNeverMasksAShortWord(f *testing.F) {
	f.Add("nats://user:pass%20word@a,token@b?password=x#y")
	f.Fuzz(func(t *testing.T, value string) {
		if shown := mask(map[string]string{"SHIM_NATS_URL": value, "X_HEADERS": value}, "a word"); shown != "a word" {
			t.Errorf("%q gives %s", value, shown)
		}
	})
}

func TestAUserWhosePasswordIsGivenApartIsNoToken(t *testing.T) {
	for _, server := range []string{"nats", "redis"} {
		prefix := "SHIM_" + strings.ToUpper(server)
		env := map[string]string{prefix + "_URL": server + "://agentshim@host", prefix + "_PASSWORD": "the-s3cret-value"}
		if shown := mask(env, "agentshim the-s3cret-value"); shown != "agentshim [redacted]" {
			t.Errorf("with %s, the text shows as %q", server, shown)
		}
	}
}

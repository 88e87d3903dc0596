package config_test

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

// load takes variables in the form NAME=value.
func load(variables ...string) (*config.Settings, error) {
	env := map[string]string{"HOME": "/home/user"}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	return config.Load(env)
}

func mustLoad(t *testing.T, variables ...string) *config.Settings {
	t.Helper()
	settings, err := load(variables...)
	testenv.Must(t, err)
	return settings
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSettingsAsPeopleTypeThem(t *testing.T) {
	equal(t, mustLoad(t, "SHIM_WORKDIR=~/code\r").Workdir, "/home/user/code")
	equal(t, mustLoad(t, "SHIM_PERMISSION= Full\r").Permission, job.Full)
	equal(t, mustLoad(t, "SHIM_TIMEOUT_S=1.5").Timeout.Duration, 1500*time.Millisecond)
	equal(t, mustLoad(t, "SHIM_IDLE_S=").Idle.Duration, 15*time.Minute)
	equal(t, mustLoad(t, "SHIM_PASS_ENV=A, B,").PassEnv, config.List{"A", "B"})
	equal(t, mustLoad(t, "SHIM_WORKDIR_SHARED=Yes").WorkdirShared, true)
	equal(t, mustLoad(t, "SHIM_OIDC_REGISTER=off").OIDCRegister, false)
	equal(t, *mustLoad(t, "SHIM_SPARES=0").Spares, 0)
	equal(t, mustLoad(t, "SHIM_AGENT=Codex").Agent, "codex")
	equal(t, mustLoad(t, "SHIM_URL=https://example.com/mcp/").URL, "https://example.com")
}

func TestLeaveOutReplacesItsDefaultAndMayBeEmpty(t *testing.T) {
	equal(t, slices.Contains(mustLoad(t).LeaveOut, "node_modules"), true)
	equal(t, mustLoad(t, "SHIM_LEAVE_OUT=target").LeaveOut, config.List{"target"})
	equal(t, len(mustLoad(t, "SHIM_LEAVE_OUT=,").LeaveOut), 0)
}

func TestAPasswordGoesWhereItsClientLooksForIt(t *testing.T) {
	equal(t, mustLoad(t, "SHIM_NATS_PASSWORD=p/w", "SHIM_NATS_URL=nats://u@a, nats://u@b").NATSURL, "nats://u:p%2Fw@a,nats://u:p%2Fw@b")
	equal(t, mustLoad(t, "SHIM_REDIS_PASSWORD=pw", "SHIM_REDIS_URL=redis://a").RedisURL, "redis://:pw@a")
	const sentinel = "redis://a?master_name=m"
	equal(t, mustLoad(t, "SHIM_REDIS_PASSWORD=pw", "SHIM_REDIS_URL="+sentinel).RedisURL, sentinel+"&password=pw")
}

func TestTheVariablesOfCodexGeminiMCPApplyUnlessOursAreSet(t *testing.T) {
	equal(t, mustLoad(t, "MCP_CLI_TIMEOUT_MS=1500").JobTimeout.Duration, 1500*time.Millisecond)
	equal(t, mustLoad(t, "MCP_LOG_PREVIEW=1", "MCP_LOG_FULL_TEXT=1").LogText, "full")
	equal(t, mustLoad(t, "MCP_LOG_PREVIEW=1", "MCP_LOG_FULL_TEXT=0").LogText, "preview")
	equal(t, mustLoad(t, "MCP_RUNTIME_DIR=/theirs", "SHIM_DATA_DIR=/ours").DataDir, "/ours")
}

func TestEveryBadSettingIsNamedAtOnce(t *testing.T) {
	bad := map[string]string{
		"MCP_CLI_TIMEOUT_MS":    "1s",
		"SHIM_AGENT":            "gpt",
		"SHIM_CLAUDE_TOKEN":     "same-secret",
		"SHIM_CODEX_TOKEN":      "same-secret",
		"SHIM_IDLE_S":           "NaN",
		"SHIM_ISOLATION":        "none",
		"SHIM_LISTEN":           "9910",
		"SHIM_LOG_LEVEL":        "loud",
		"SHIM_MAX_RUNNING":      "x",
		"SHIM_MAX_TURNS":        "0",
		"SHIM_OIDC_AUDIENCE":    "without-an-issuer",
		"SHIM_OIDC_AUTH_SERVER": "example.com",
		"SHIM_OIDC_REGISTER":    "true",
		"SHIM_PUBLIC_URL":       "example.com",
		"SHIM_REDIS_URL_FILE":   "/missing",
		"SHIM_SPARES":           "-1",
		"SHIM_TIMEOUT_S":        "10m",
		"SHIM_TOKEN":            "Bearer secret",
		"SHIM_URL":              "https://user:secret@example.com",
	}
	_, err := config.Load(bad)
	for name := range bad {
		if err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "secret") {
			t.Fatalf("%s is not named, or a token is, in: %v", name, err)
		}
	}
}

func TestAMistakeThatWouldWidenAccessIsRefused(t *testing.T) {
	for _, variable := range []string{
		"SHIM_ALLOWED_REPOS=,",
		"SHIM_ALLOWED_HOSTS= , ",
		"SHIM_ALLOWED_REPO=https://example.com",
		"SHIM_PERMISSIONS=read",
		"shim_permission=read",
		"SHIM_ISOLATON=context",
		"SHIM_OIDC_CLAIMS=roles",
		"SHIM_KEEP_CONTEXTS_S=86.400",
		`SHIM_TOKEN=""`,
		"SHIM_TOKEN=$(TOKEN)",
		"SHIM_CLAUDE_TOKEN=${CLAUDE_TOKEN}",
	} {
		name, _, _ := strings.Cut(variable, "=")
		if _, err := load(variable, "SHIM_LISTEN=:9910"); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s gives %v", variable, err)
		}
	}
	// Kubernetes sets the first two for a Service named shim.
	mustLoad(t, "SHIM_PORT=tcp://10.0.0.1:80", "SHIM_SERVICE_HOST=10.0.0.1", "SHIM_RETRY_S=0.001")
}

func TestSecretFilesAsEditorsSaveThem(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	for _, content := range []string{"abc", "abc\n", "abc\r\n\r\n", "\ufeffabc", "\xff\xfea\x00b\x00c\x00\r\x00\n\x00"} {
		testenv.Write(t, file, content)
		s := mustLoad(t, "SHIM_TOKEN_FILE="+file, "OPENAI_API_KEY_FILE="+file)
		if s.Token != "abc" || s.Env["OPENAI_API_KEY"] != "abc" {
			t.Errorf("%q gives %+v", content, s)
		}
	}
	for _, content := range []string{"", "one\ntwo\n"} {
		testenv.Write(t, file, content)
		if _, err := load("SHIM_TOKEN_FILE=" + file); err == nil {
			t.Errorf("%q was accepted", content)
		}
	}
}

func TestEveryFileWithSecretsIsKeptFromAgents(t *testing.T) {
	dir := t.TempDir()
	testenv.Write(t, dir+"/key", "abc")
	testenv.Write(t, dir+"/agents", "")
	s := mustLoad(t, "OPENAI_API_KEY_FILE="+dir+"/key", "SHIM_AGENTS_FILE="+dir+"/agents",
		"SHIM_NATS_CREDS=~/creds", "SHIM_CALLERS_FILE=/callers", "SHIM_DATA_DIR=/data")
	equal(t, s.SecretPaths(), []string{dir + "/key", dir + "/agents", "/home/user/creds", "/callers", "/data/state"})
}

func TestAProfileHasTheClientsSettingsAndTheEnginesPaths(t *testing.T) {
	own := mustLoad(t, "SHIM_DATA_DIR=/engine", "SHIM_CALLERS_FILE=/callers", "SHIM_ISOLATION=user")
	profiles := config.NewProfiles(own)
	add := func(model string) string {
		name, _, err := profiles.Add(fmt.Appendf(nil, `{"SHIM_DATA_DIR":"/client","SHIM_CODEX_MODEL":%q}`, model))
		testenv.Must(t, err)
		return name
	}
	name := add("small")
	equal(t, add("small"), name)
	equal(t, add("large") == name, false)

	client, known := profiles.Get(name)
	equal(t, known, true)
	equal(t, client.ForAgent("codex", "MODEL"), "small")
	equal(t, client.SecretPaths(), own.SecretPaths())
	equal(t, client.Isolation, config.IsolateUser)

	_, known = profiles.Get("forgotten")
	equal(t, known, false)
}

func TestEverySettingIsDocumented(t *testing.T) {
	docs, err := config.ReadText(testenv.Root("docs", "settings.md"))
	testenv.Must(t, err)
	for _, field := range reflect.VisibleFields(reflect.TypeFor[config.Settings]()) {
		if name := field.Tag.Get("env"); name != "" && name != "-" && !strings.Contains(docs, "`"+name+"`") {
			t.Errorf("docs/settings.md lacks %s", name)
		}
	}
}

func TestAMistakeInAYAMLFileIsNamedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"names:\n\t- a\n":             "line 2 is indented with a tab",
		"limit: 1\nnames:\u00a0[a]\n": "line 2 has a no-break space",
		"```yaml\nlimit: 1\n```\n":    "line 1 is a Markdown fence",
		"\ufeff\r\nlimit: \"1\"\r\n":  "line 2: this value is of the wrong kind (str): numbers",
		"limit: 1\nlimits: 2\n":       `line 2: there is no key "limits"`,
		"limit: 1\n---\nnames: [a]\n": "line 3 begins another document",
	} {
		file := filepath.Join(t.TempDir(), "file.yaml")
		testenv.Write(t, file, text)
		var into struct {
			Names []string
			Limit int
		}
		if err := config.ReadYAML(file, &into); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

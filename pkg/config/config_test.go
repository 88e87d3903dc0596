package config_test

import (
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

func TestSettingsAsPeopleTypeThem(t *testing.T) {
	s, err := config.Load(map[string]string{
		"HOME": "/home/user", "SHIM_WORKDIR": "~/code\r", "SHIM_PERMISSION": " Full\r", "SHIM_TIMEOUT_S": "1.5", "SHIM_IDLE_S": "",
		"SHIM_PASS_ENV": "A, B,", "SHIM_WORKDIR_SHARED": "Yes", "SHIM_SPARES": "0", "SHIM_AGENT": "Codex",
	})
	testenv.Must(t, err)
	if s.Workdir != "/home/user/code" || s.Permission != job.Full || s.Timeout.Duration != 1500*time.Millisecond || s.Idle.Duration != 15*time.Minute ||
		!slices.Equal(s.PassEnv, []string{"A", "B"}) || !bool(s.WorkdirShared) || *s.Spares != 0 || s.Agent != "codex" {
		t.Errorf("the settings are %+v", s)
	}
}

func TestEveryBadSettingIsNamedAtOnce(t *testing.T) {
	bad := map[string]string{
		"SHIM_TIMEOUT_S": "10m", "SHIM_MAX_TURNS": "0", "SHIM_SPARES": "-1", "SHIM_ISOLATION": "none", "SHIM_MAX_RUNNING": "x", "SHIM_IDLE_S": "NaN",
		"SHIM_LISTEN": "9910", "SHIM_PUBLIC_URL": "example.com", "SHIM_AGENT": "gpt", "SHIM_TOKEN": "Bearer secret", "SHIM_LOG_LEVEL": "loud",
		"SHIM_CLAUDE_TOKEN": "same-secret", "SHIM_CODEX_TOKEN": "same-secret", "SHIM_REDIS_URL_FILE": "/missing",
	}
	_, err := config.Load(bad)
	for name := range bad {
		if err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "secret") {
			t.Fatalf("%s is not named, or a token is, in: %v", name, err)
		}
	}
}

func TestSecretFilesAsEditorsSaveThem(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	for _, content := range []string{"abc", "abc\n", "abc\r\n\r\n", "\ufeffabc", "\xff\xfea\x00b\x00c\x00\r\x00\n\x00"} {
		testenv.Write(t, file, content)
		s, err := config.Load(map[string]string{"SHIM_TOKEN_FILE": file, "OPENAI_API_KEY_FILE": file})
		if err != nil || s.Token != "abc" || s.Env["OPENAI_API_KEY"] != "abc" || !slices.Contains(s.SecretPaths(), file) {
			t.Errorf("%q gives %+v (%v)", content, s, err)
		}
	}
	for _, content := range []string{"", "one\ntwo\n"} {
		testenv.Write(t, file, content)
		if _, err := config.Load(map[string]string{"SHIM_TOKEN_FILE": file}); err == nil {
			t.Errorf("%q was accepted", content)
		}
	}
}

func TestEverySettingIsDocumented(t *testing.T) {
	docs, err := config.ReadText(testenv.Root("docs", "settings.md"))
	testenv.Must(t, err)
	for _, field := range reflect.VisibleFields(reflect.TypeFor[config.Settings]()) {
		if name := field.Tag.Get("env"); name != "" && !strings.Contains(docs, "`"+name+"`") {
			t.Errorf("docs/settings.md lacks %s", name)
		}
	}
}

func TestASlipInAYAMLFileIsNamedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"names:\n\t- a\n": "line 2 is indented with a tab", "limit: 1\nnames:\u00a0[a]\n": "line 2 has a no-break space",
		"```yaml\nlimit: 1\n```\n": "line 1 is a Markdown fence", "\ufeff\r\nlimit: \"1\"\r\n": "line 2: this value is of the wrong kind (str): numbers",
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

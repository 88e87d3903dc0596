package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// buffer is a bytes.Buffer that several goroutines may write to, as they may to a file.
type buffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *buffer) Write(text []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(text)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}

// fixture runs commands against a scripted gateway.
type fixture struct {
	t       *testing.T
	gateway *http.ServeMux
	program Program
	// calls has a line for each tool call: the tool's name, and its arguments.
	calls buffer
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, gateway: http.NewServeMux()}
	server := httptest.NewServer(f.gateway)
	t.Cleanup(server.Close)
	environment := []string{"SHIM_URL=" + server.URL, "SHIM_LISTEN=" + server.Listener.Addr().String(), "SHIM_DATA_DIR=" + t.TempDir()}
	f.program = Program{
		Version:          "v1.2.3",
		Environment:      environment,
		Stdin:            strings.NewReader(""),
		AgentEnvironment: func(settings *config.Settings) map[string]string { return settings.Env },
		CheckCallers:     func(*config.Settings) error { return errors.New("no caller has a token") },
	}
	return f
}

// tool makes a tool give these texts in turn, and then the last again. A text that is not JSON is an error.
func (f *fixture) tool(name string, texts ...string) {
	f.gateway.HandleFunc("POST /api/tools/"+name, func(w http.ResponseWriter, r *http.Request) {
		text := texts[min(strings.Count(f.calls.String(), name+" {"), len(texts)-1)]
		args, _ := io.ReadAll(r.Body)
		fmt.Fprintf(&f.calls, "%s %s\n", name, args)
		_ = json.NewEncoder(w).Encode(api.ToolResult{Content: []api.Content{{Text: text}}, IsError: !json.Valid([]byte(text))})
	})
}

func (f *fixture) page(path, body string) {
	f.gateway.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
}

type outcome struct {
	code   int
	stdout string
	stderr string
}

func (f *fixture) run(args ...string) outcome {
	var stdout, stderr buffer
	program := f.program
	program.Stdout = &stdout
	program.Stderr = &stderr
	code := program.Run(f.t.Context(), append([]string{"agentshim"}, args...))
	return outcome{code: code, stdout: stdout.String(), stderr: stderr.String()}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in %q", part, text)
		}
	}
}

func TestTheOldServersNamesRunStdio(t *testing.T) {
	for name, want := range map[string][]string{
		"/bin/codex-mcp": {"stdio", "codex", "-h"},
		"Gemini-MCP.EXE": {"stdio", "gemini", "-h"},
		"agentshim":      {"-h"},
	} {
		if got := commandArgs([]string{name, "-h"}); !slices.Equal(got, want) {
			t.Errorf("%s runs %v, want %v", name, got, want)
		}
	}
}

func TestAFlagOutranksTheEnvironmentWhichOutranksTheDefault(t *testing.T) {
	p := &Program{Environment: []string{"SHIM_LISTEN=:1", "SHIM_PERMISSION=edit", "SHIM_ISOLATION= "}, Stderr: io.Discard}
	cmd := serveCommand(p)
	testenv.Must(t, cmd.ParseFlags([]string{"--listen", ":2"}))
	settings, err := p.loadSettings(cmd, map[string]string{"SHIM_LISTEN": ":3", "SHIM_PERMISSION": "full", "SHIM_ISOLATION": "user"})
	testenv.Must(t, err)
	equal(t, fmt.Sprintf("%s %s %s", settings.Listen, settings.Permission, settings.Isolation), ":2 edit user")
}

func TestTheFinalErrorHoldsNoSecret(t *testing.T) {
	f := newFixture(t)
	f.program.Environment = append(f.program.Environment, "SHIM_TOKEN=the-s3cret-value")
	f.tool("check_job_status", "the-s3cret-value is no job")
	equal(t, f.run("jobs", "show", "j1"), outcome{code: 2, stderr: "agentshim: [redacted] is no job\n"})
}

func TestASplitServiceNamesAllThatItLacks(t *testing.T) {
	f := newFixture(t)
	contains(t, f.run("gateway").stderr, "SHIM_NATS_URL", "SHIM_REDIS_URL", "no caller has a token")
	contains(t, f.run("worker").stderr, "SHIM_NATS_URL", "SHIM_REDIS_URL", "SHIM_AGENT")
}

func TestHealthExitsByTheProbe(t *testing.T) {
	f := newFixture(t)
	equal(t, f.run("health").code, 1)
	f.page("/readyz", `{"status":"ok"}`)
	equal(t, f.run("health"), outcome{})
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestOutputThatWasLostIsAnError(t *testing.T) {
	f := newFixture(t)
	f.tool("check_job_status", "{}")
	var stderr buffer
	f.program.Stdout = fullDisk{}
	f.program.Stderr = &stderr
	equal(t, f.program.Run(t.Context(), []string{"agentshim", "jobs", "show", "j1"}), 2)
	contains(t, stderr.String(), "no space left")
}

package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/config"
)

// TestMain clears the environment, so that no check finds this machine's programs or its trace exporter.
func TestMain(m *testing.M) {
	os.Clearenv()
	goleak.VerifyTestMain(m)
}

func examineMachine(t *testing.T, env map[string]string, readyAgent string) []Finding {
	env["SHIM_ISOLATION"] = "user"
	if env["SHIM_DATA_DIR"] == "" {
		env["SHIM_DATA_DIR"] = t.TempDir()
	}
	settings, err := config.Load(env)
	testenv.Must(t, err)
	return Examine(t.Context(), settings, nil, func(_ context.Context, _ *config.Settings, agent string) (bus.Readiness, error) {
		switch agent {
		case readyAgent:
			return bus.Readiness{Ready: true}, nil
		case "gemini":
			return bus.Readiness{}, errors.New("no folder for " + env["OPENAI_API_KEY"])
		default:
			return bus.Readiness{Problem: "bad key " + env["OPENAI_API_KEY"]}, nil
		}
	}, Trials{})
}

func TestWhichFindingsAreFailures(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	testenv.Write(t, file, "")
	for _, test := range []struct {
		name       string
		env        map[string]string
		readyAgent string
		want       []string
	}{
		{"one agent is enough", map[string]string{}, "claude", nil},
		{"no agent is ready", map[string]string{}, "", []string{"claude", "codex", "gemini"}},
		{"a worker needs its own agent", map[string]string{"SHIM_AGENT": "codex"}, "claude", []string{"codex"}},
		{"the data folder is a file", map[string]string{"SHIM_DATA_DIR": file}, "claude", []string{"sandbox", "store"}},
		{"the bucket is a new folder", map[string]string{"SHIM_BLOB_URL": "file://" + file + "-bucket"}, "claude", nil},
		{"the bucket is a file", map[string]string{"SHIM_BLOB_URL": "file://" + file}, "claude", []string{"blobs"}},
	} {
		var failed []string
		for _, finding := range examineMachine(t, test.env, test.readyAgent) {
			if finding.Problem != "" {
				failed = append(failed, finding.Subject)
			}
		}
		if !slices.Equal(failed, test.want) {
			t.Errorf("%s: %v failed, want %v", test.name, failed, test.want)
		}
	}
}

func TestFindingsHoldNoSecret(t *testing.T) {
	for _, readyAgent := range []string{"", "claude"} {
		report := fmt.Sprint(examineMachine(t, map[string]string{"OPENAI_API_KEY": "sk-s3cret-value"}, readyAgent))
		if strings.Contains(report, "s3cret") || !strings.Contains(report, "bad key [redacted]") {
			t.Error(report)
		}
	}
}

func TestAGatewayIsAskedAboutEachAgent(t *testing.T) {
	statuses := map[string]string{"claude": `{"ready":true,"cliVersion":"2.0","limits":["untested"]}`, "codex": `{"problem":"no key"}`}
	mux := http.NewServeMux()
	mux.HandleFunc("/whoami", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"caller":"ci","agents":["claude","codex"]}`)
	})
	mux.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "why", http.StatusServiceUnavailable) })
	mux.HandleFunc("/api/tools/get_agent_card", func(w http.ResponseWriter, r *http.Request) {
		var args api.GetAgentCard
		_ = json.NewDecoder(r.Body).Decode(&args)
		card := fmt.Sprintf(`{"capabilities":{"extensions":[{"uri":%q,"params":%s}]}}`, api.StatusExtension, statuses[args.Agent])
		_ = json.NewEncoder(w).Encode(api.ToolResult{Content: []api.Content{{Text: card}}})
	})
	server := httptest.NewServer(mux)
	defer server.Close()

	want := []Finding{
		{Subject: "gateway", Found: "you are ci"},
		{Subject: "backend", Problem: "the gateway cannot use NATS, its store or its bucket: see its log (the gateway answered 503: why)"},
		{Subject: "claude", Found: "version 2.0; --ask claude tries a turn", Warnings: []string{"untested"}},
		{Subject: "codex", Found: "not ready", Warnings: []string{"no key"}},
	}
	if diff := cmp.Diff(want, checkGateway(t.Context(), &client.Client{URL: server.URL, HTTP: server.Client()})); diff != "" {
		t.Error(diff)
	}

	// Without a ready agent, a worker's own problem is a failure. Having no workers is none.
	statuses["claude"] = fmt.Sprintf(`{"problem":%q}`, bus.NoWorkerProblem("claude"))
	want[2] = notReady("claude", bus.NoWorkerProblem("claude"))
	want[3] = Finding{Subject: "codex", Problem: "no worker is ready: no key"}
	if diff := cmp.Diff(want, checkGateway(t.Context(), &client.Client{URL: server.URL, HTTP: server.Client()})); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyAForeignProgramUnderOurNamesIsReported(t *testing.T) {
	for folder, warnings := range map[string]int{"node_modules/other/bin": 1, "node_modules/agentshim/bin": 0} {
		dir := filepath.Join(t.TempDir(), folder)
		testenv.Write(t, dir+"/codex-mcp", "#!/bin/sh\n")
		testenv.Must(t, os.Chmod(dir+"/codex-mcp", 0o755))
		t.Setenv("PATH", dir)
		if finding := checkPath(); len(finding.Warnings) != warnings {
			t.Errorf("%s gave %+v", folder, finding)
		}
	}
}

package launcher

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/clis"
	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/container"
	"github.com/agentshim/agentshim/services/worker/workertest"
)

func newLauncher(t *testing.T, overrides map[string]string) *Launcher {
	l, err := New(workertest.Agent(nil), workertest.Settings(t, overrides), Site{ProbeRoot: t.TempDir()})
	testenv.Must(t, err)
	t.Cleanup(l.Close)
	return l
}

func TestACLIServesItsKeyUntilItsDirectoryIsReplaced(t *testing.T) {
	t.Parallel()
	project := testenv.Dir(t) + "/project"
	testenv.Must(t, os.Mkdir(project, 0o700))
	l := newLauncher(t, nil)
	key := l.KeyFor(job.Request{Permission: job.Read}, project, nil)
	cli, err := Start(t.Context(), key, Dirs{Home: t.TempDir(), Work: t.TempDir()}, job.SavedSession{})
	testenv.Must(t, err)
	defer cli.Kill()
	if !cli.Serves(key) || !cli.Fresh() || cli.Serves(l.KeyFor(job.Request{Permission: job.Edit}, project, nil)) {
		t.Fatal("a new CLI is stale, or does not serve exactly its own key")
	}
	testenv.Write(t, project+"/AGENTS.md", "New instructions.")
	if cli.Fresh() || !cli.Serves(key) {
		t.Error("after new instructions, want the CLI stale but still serving its conversation")
	}
	testenv.Must(t, os.Rename(project, project+"-old"))
	testenv.Must(t, os.Mkdir(project, 0o700))
	if cli.Serves(key) {
		t.Error("the CLI serves a directory that it is no longer in")
	}
}

func TestAMissingProgramIsNamedWithItsRemedy(t *testing.T) {
	l := newLauncher(t, map[string]string{"PATH": t.TempDir()})
	if readiness := l.Readiness(t.Context()); readiness.Ready || !strings.Contains(readiness.Problem, "SHIM_FAKE_BIN") {
		t.Errorf("the readiness is %+v", readiness)
	}
}

func TestACLIInheritsOnlyAllowedVariablesAndNoKey(t *testing.T) {
	settings := workertest.Settings(t, map[string]string{
		"SHIM_PASS_ENV":     "ANTHROPIC_*,MY_*",
		"ANTHROPIC_API_KEY": "a key",
		"MY_FLAG":           "passed",
		"AWS_SECRET":        "not listed",
		"XDG_RUNTIME_DIR":   "/run/user/1",
	})
	confined := agent.Launch{Host: agent.Host{Env: settings.Env}, Home: "/conversation", Temp: "/temp"}
	env := environment(settings, config.Agent{}, confined)
	if env["MY_FLAG"] != "passed" || env["HOME"] != "/conversation" || env["TMPDIR"] != "/temp" {
		t.Errorf("the environment is %v", env)
	}
	for _, name := range []string{"ANTHROPIC_API_KEY", "AWS_SECRET", "XDG_RUNTIME_DIR", "SHIM_DATA_DIR"} {
		if value, ok := env[name]; ok {
			t.Errorf("a confined CLI gets %s=%s", name, value)
		}
	}
}

func TestASandboxGrantsNoPathThatHoldsTheWorkersData(t *testing.T) {
	top := testenv.Dir(t)
	settings := workertest.Settings(t, map[string]string{"SHIM_DATA_DIR": top + "/data", "PATH": top + ":" + top + "/bin"})
	c := confinement{settings: settings}
	rules := c.rules(agent.Launch{Permission: job.Read, Dir: "/project"})
	if slices.Contains(rules.Public, top) || !slices.Contains(rules.Public, top+"/bin") {
		t.Errorf("the public paths are %q", rules.Public)
	}
	if slices.Contains(rules.Write, "/project") || !slices.Contains(rules.Read, "/project") {
		t.Errorf("with read, the rules are %+v", rules)
	}
	settings.ReadPaths = []string{top}
	if err := c.check(); err == nil || !strings.Contains(err.Error(), "SHIM_READ_PATHS") {
		t.Errorf("the check says %v", err)
	}
}

func TestWhichVersionIsBlamed(t *testing.T) {
	about := agent.Description{Title: "Codex", Package: "@openai/codex"}
	tested := clis.Tested(about.Package)
	for name, test := range map[string]struct{ installed, writer, install string }{
		"a tested version":   {installed: tested, writer: tested},
		"an untested one":    {installed: "9.9.9", install: tested},
		"an unknown one":     {install: tested},
		"an untested writer": {installed: tested, writer: "9.9.9", install: "9.9.9"},
	} {
		_, got, _ := strings.Cut(blameVersion(about, test.installed, test.writer), about.Package+"@")
		if strings.TrimSuffix(got, "`") != test.install {
			t.Errorf("%s: the remedy is to install %q, want %q", name, got, test.install)
		}
	}
}

func TestACommandBesideACLIDoesNotBeginANewLaunchInTheSandboxContainer(t *testing.T) {
	l := newLauncher(t, nil)
	l.host.UserHome = ""
	l.site.Pod = container.Open(&config.Settings{SandboxSocket: "never-dialled", DataDir: testenv.Dir(t)})
	cli := &CLI{
		key:  Key{Launcher: l, Permission: job.Edit},
		dirs: Dirs{Home: l.site.Pod.Folders.Home(), Work: l.site.Pod.Folders.Work()},
	}
	// The container is away. A new launch would wait for it in order to empty it, and so would fail with the context's error.
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := cli.RunCommand(ctx, "true", job.Edit); err == nil || !strings.Contains(err.Error(), "restarted during the turn") {
		t.Errorf("the error is %v", err)
	}
}

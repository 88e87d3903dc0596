// Package rig sets agentshim up as a user would, from real processes, around a scripted model.
// The CLIs get a clean environment, a HOME of their own and a dummy key.
package rig

import (
	"cmp"
	"maps"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/scripted"
)

// Token is the owner's token in every rig.
const Token = "owner-token-for-tests"

// Env is a set of variables. An empty value unsets one.
type Env map[string]string

// With returns a copy of e with more laid over it.
func (e Env) With(more ...Env) Env {
	all := maps.Clone(e)
	for _, env := range more {
		maps.Copy(all, env)
	}
	return all
}

// List returns the variables as a process takes them.
func (e Env) List() []string {
	var list []string
	for name, value := range e {
		if value != "" {
			list = append(list, name+"="+value)
		}
	}
	return list
}

// Rig is one user's machine.
type Rig struct {
	T     testenv.T
	Model *scripted.Model
	// Env is what each process of the rig starts from.
	Env  Env
	Home string
	// User is set by Unprivileged.
	User *syscall.Credential
	// Redis and NATS are set by Split.
	Redis, NATS *testenv.Server

	usage *usageCheck
}

// CLIDir returns the folder of the CLIs under test.
func CLIDir(t testenv.T) string {
	installed := cmp.Or(os.Getenv("AGENTSHIM_TEST_CLIS"), testenv.Root(".cache", "clis"))
	return testenv.Need(t, filepath.Join(installed, "node_modules", ".bin"))
}

// PreviousCLIs returns the variables that give a service the versions in clis/previous.
func (r *Rig) PreviousCLIs() Env { return r.clisIn("previous-clis") }

// NewestCLIs returns the variables that give a service the pinned versions, whichever are under test.
func (r *Rig) NewestCLIs() Env { return r.clisIn("clis") }

func (r *Rig) clisIn(folder string) Env {
	programs := testenv.Need(r.T, testenv.Root(".cache", folder, "node_modules", ".bin"))
	return Env{"PATH": programs + ":" + r.Env["PATH"]}
}

// binaryVariable names another agentshim to run, in the tests' environment or in a service's.
const binaryVariable = "AGENTSHIM_TEST_BINARY"

// Released returns the variables that make a service the last release, which `make test-slow` builds.
func (r *Rig) Released() Env {
	return Env{binaryVariable: testenv.Program(r.T, "agentshim-released")}
}

// Binary returns the path of the agentshim under test.
func Binary(t testenv.T) string {
	return testenv.Need(t, cmp.Or(os.Getenv(binaryVariable), testenv.Root("bin", "agentshim")))
}

// New starts the scripted model, and returns a rig whose CLIs will call it.
// Spares and prepared workspaces are off, because each costs the start of a CLI.
func New(t testenv.T) *Rig {
	r := &Rig{T: t, Model: &scripted.Model{}, Home: testenv.Dir(t)}
	model := httptest.NewServer(r.Model)
	t.Cleanup(func() {
		model.CloseClientConnections()
		model.Close()
	})
	node, err := exec.LookPath("node")
	testenv.Must(t, err)
	path := []string{CLIDir(t), testenv.Root(".cache", "bin"), filepath.Dir(node), "/usr/bin", "/bin"}
	r.Env = Env{
		"HOME":                   r.Home,
		"LANG":                   "C.UTF-8",
		"PATH":                   strings.Join(path, ":"),
		"GORACE":                 os.Getenv("GORACE"), // This is for `make test-race`.
		"SHIM_TOKEN":             Token,
		"SHIM_SPARES":            "0",
		"SHIM_PREPARED":          "0",
		"ANTHROPIC_API_KEY":      "dummy-anthropic-key",
		"ANTHROPIC_BASE_URL":     model.URL,
		"OPENAI_API_KEY":         "dummy-openai-key",
		"OPENAI_BASE_URL":        model.URL + "/v1",
		"GEMINI_API_KEY":         "dummy-gemini-key",
		"GOOGLE_GEMINI_BASE_URL": model.URL,
	}
	if os.Getenv(CheckUsageVariable) != "" {
		r.checkUsage()
	}
	return r
}

// Only makes the other agents' CLIs count as missing, which saves their start-up checks.
func (r *Rig) Only(agent string) *Rig {
	for _, other := range []string{"claude", "codex", "gemini"} {
		if other != agent {
			r.Env["SHIM_"+strings.ToUpper(other)+"_BIN"] = "/not-installed"
		}
	}
	return r
}

// StandIn serves the agent "claude" from a program that answers at once, for tests in which the CLI does not matter.
func (r *Rig) StandIn() *Rig {
	r.Only("claude")
	r.Env["SHIM_CLAUDE_BIN"] = testenv.Program(r.T, "standin")
	return r.UncheckedUsage() // The stand-in calls no model.
}

// Unprivileged runs the services as an ordinary user, also when the tests run as root.
func (r *Rig) Unprivileged() *Rig {
	r.User = ordinaryUser()
	return r
}

// Split starts a Redis and a NATS for gateways and workers.
func (r *Rig) Split() *Rig {
	r.Redis, r.Env["SHIM_REDIS_URL"] = testenv.Redis(r.T)
	r.NATS, r.Env["SHIM_NATS_URL"] = testenv.NATS(r.T)
	return r
}

// Command prepares a run of agentshim.
func (r *Rig) Command(env Env, args ...string) *exec.Cmd {
	cmd := exec.Command(Binary(r.T), args...)
	cmd.Env = r.Env.With(env).List()
	cmd.Dir = r.Home
	return cmd
}

package rig

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/internal/testenv"
)

// Local prepares the rig for commands that start a local engine. It stops that engine at the end of the test.
func (r *Rig) Local() *Rig {
	r.T.Cleanup(func() {
		if stopped := r.Run(nil, "engine", "stop", "--now"); stopped.Code != 0 {
			r.T.Fatalf("the engine did not stop: %s", stopped.Err)
		}
		log, _ := os.ReadFile(filepath.Join(r.DataDir(), "state", "engine.log")) // No engine may have started.
		if r.T.Failed() {
			r.T.Logf("the engine said:\n%s", log[max(0, len(log)-1500):])
		}
		// The engine does not inherit GORACE, so a race-built one reports to its log.
		if _, report, found := strings.Cut(string(log), "WARNING: DATA RACE"); found {
			r.T.Fatalf("the engine has a data race:%.6000s", report)
		}
	})
	r.Env["SHIM_DRAIN_S"] = "0.1"
	return r
}

// DataDir returns the data folder that the rig's commands use.
func (r *Rig) DataDir() string {
	return dataDir(r.Env["SHIM_DATA_DIR"], r.Home)
}

// Stdio connects to `agentshim stdio`, started in a folder.
func (r *Rig) Stdio(dir string, env Env, args ...string) *Client {
	cmd := r.Command(env, append([]string{"stdio"}, args...)...)
	cmd.Dir = dir
	return Connect(r.T, &mcp.CommandTransport{Command: cmd}, nil)
}

// Ran holds the stdout, the stderr and the exit code of a command that has ended.
type Ran struct {
	Out  string
	Err  string
	Code int
}

// Run runs agentshim to its end.
func (r *Rig) Run(env Env, args ...string) Ran { return Run(r.T, r.Command(env, args...)) }

// Run runs a command to its end.
func Run(t testenv.T, cmd *exec.Cmd) Ran {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.WaitDelay = 5 * time.Second
	err := cmd.Run()
	if cmd.ProcessState == nil { // It did not start. Any other failure shows in the exit code.
		t.Fatalf("%v", err)
	}
	return Ran{Out: stdout.String(), Err: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// Want checks the exit code, and that the output holds each of the parts. It returns stdout.
func (ran Ran) Want(t testenv.T, code int, parts ...string) string {
	t.Helper()
	if ran.Code != code {
		t.Fatalf("the exit code is %d, want %d:\n%.3000s\n%.3000s", ran.Code, code, ran.Out, ran.Err)
	}
	Contains(t, ran.Out+ran.Err, parts...)
	return ran.Out
}

// Shell runs a program that must succeed, in this process's environment, and returns its stdout.
func Shell(t testenv.T, program string, args ...string) string {
	t.Helper()
	return Run(t, exec.Command(program, args...)).Want(t, 0)
}

// Get returns the body of a page, or "" if it does not answer with 200.
func Get(url string) string {
	response, err := (&http.Client{Timeout: 5 * time.Second}).Get(url)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err == nil && response.StatusCode == http.StatusOK {
		return string(body)
	}
	return ""
}

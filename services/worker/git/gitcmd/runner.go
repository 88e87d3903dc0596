// Package gitcmd runs the git program with nothing of the machine's or the user's config, and knows the formats of what it reads
// and writes. No hook, filter or other command that an agent could have configured is ever run.
package gitcmd

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/process"
)

// Runner runs git with nothing of the machine's or the user's config.
type Runner struct {
	env    map[string]string
	config [][2]string
	// confined, if set, runs each command.
	confined *process.Spawner
	dir      string
}

// New returns a runner with the PATH of the settings.
func New(settings *config.Settings) Runner {
	git := Runner{env: agent.Host{Env: settings.Env}.Pick("PATH", "SYSTEMROOT", "TMPDIR", "TEMP")}
	git = git.WithEnv(map[string]string{
		"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.DevNull, "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0",
		"GIT_LITERAL_PATHSPECS": "1", "GIT_NO_LAZY_FETCH": "1", "GIT_NO_REPLACE_OBJECTS": "1", "GIT_ALLOW_PROTOCOL": "file", "LC_ALL": "C",
	})
	return git.
		Set("core.hooksPath", os.DevNull).
		Set("core.fsmonitor", "false").
		Set("gc.autoDetach", "false").
		Set("maintenance.autoDetach", "false").
		Set("pack.writeReverseIndex", "false").
		Set("safe.directory", "*").
		Set("init.templateDir", "")
}

// ConfinedBy returns a runner whose commands that spawner starts.
func (r Runner) ConfinedBy(spawner *process.Spawner) Runner {
	r.confined = spawner
	return r
}

// Dir returns the folder that git runs in.
func (r Runner) Dir() string { return r.dir }

// In returns a runner that runs git in a folder.
func (r Runner) In(dir string) Runner {
	r.dir = dir
	return r
}

// WithEnv returns a runner with more variables. An empty value unsets one.
func (r Runner) WithEnv(env map[string]string) Runner {
	r.env = maps.Clone(r.env)
	maps.Copy(r.env, env)
	return r
}

// WithIndex returns a runner that uses another index file.
func (r Runner) WithIndex(file string) Runner {
	return r.WithEnv(map[string]string{"GIT_INDEX_FILE": file})
}

// WithPatterns returns a runner that takes paths as patterns, as git-lfs needs for its own commands.
func (r Runner) WithPatterns() Runner {
	return r.WithEnv(map[string]string{"GIT_LITERAL_PATHSPECS": ""})
}

// WithGlobalConfig returns a runner that also reads the machine's config, and that of the HOME in env.
// It is only for asking what those say.
func (r Runner) WithGlobalConfig(env map[string]string) Runner {
	return r.WithEnv(map[string]string{"GIT_CONFIG_NOSYSTEM": "", "GIT_CONFIG_GLOBAL": ""}).WithEnv(env)
}

// Set returns a runner with one more setting.
func (r Runner) Set(key, value string) Runner {
	r.config = append(slices.Clip(r.config), [2]string{key, value})
	return r
}

// Run returns what git printed, without its last line break.
func (r Runner) Run(ctx context.Context, args ...string) (string, error) {
	return r.RunWithInput(ctx, "", args...)
}

// RunWithInput is Run with text for git's standard input.
func (r Runner) RunWithInput(ctx context.Context, input string, args ...string) (string, error) {
	var out strings.Builder
	err := r.Stream(ctx, strings.NewReader(input), &out, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// Succeeds answers a question that git answers with its exit status: 0 for yes, and 1 for no.
func (r Runner) Succeeds(ctx context.Context, args ...string) (bool, error) {
	_, err := r.Run(ctx, args...)
	if ExitedWithOne(err) {
		return false, nil
	}
	return err == nil, err
}

// Stream runs git with these streams.
func (r Runner) Stream(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	return r.StreamProgram(ctx, "git", stdin, stdout, args...)
}

// StreamProgram passes the config in the environment, since it may hold a token and others can read a command line.
func (r Runner) StreamProgram(ctx context.Context, name string, stdin io.Reader, stdout io.Writer, args ...string) error {
	program, err := process.Find(name, r.env["PATH"])
	if err != nil {
		return fmt.Errorf("%w: install %s", err, name)
	}
	spec := process.Spec{Path: program, Args: args, Dir: r.dir}
	spec.Env = []string{fmt.Sprint("GIT_CONFIG_COUNT=", len(r.config))}
	for i, pair := range r.config {
		spec.Env = append(spec.Env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, pair[0]), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, pair[1]))
	}
	for name, value := range r.env {
		if value != "" {
			spec.Env = append(spec.Env, name+"="+value)
		}
	}
	failed := &Failure{command: name + " " + args[0]}
	start := process.Run
	if r.confined != nil {
		start = r.confined.Run
	}
	failed.cause = start(ctx, spec, stdin, stdout, failed)
	if failed.cause != nil {
		return cmp.Or[error](context.Cause(ctx), failed)
	}
	return nil
}

// Failure is a run of git that did not succeed. It keeps the end of what is written to it.
type Failure struct {
	command string
	stderr  []byte
	cause   error
}

const maxStderrBytes = 1000

func (f *Failure) Write(said []byte) (int, error) {
	f.stderr = append(f.stderr, said...)
	f.stderr = f.stderr[max(0, len(f.stderr)-maxStderrBytes):]
	return len(said), nil
}

func (f *Failure) Error() string {
	return fmt.Sprintf("%s: %s", f.command, cmp.Or(job.OneLine(string(f.stderr), maxStderrBytes), f.cause.Error()))
}

func (f *Failure) Unwrap() error { return f.cause }

// ExitedWithOne reports whether git exited with 1, by which many of its commands say "no" or "none". Its errors are 128 or more.
func ExitedWithOne(err error) bool { return process.ExitCode(err) == 1 }

var versionNumber = regexp.MustCompile(`\d+\.\d+\.\d+`)

// Version returns git's version, such as 2.39.5.
func (r Runner) Version(ctx context.Context) (string, error) {
	said, err := r.Run(ctx, "version")
	return versionNumber.FindString(said), err
}

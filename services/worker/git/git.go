// Package git runs the git program for the worker: to clone and push for a caller, and to see what
// changed in a workspace. No hook, filter or other command that an agent could have configured is ever run.
package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/process"
)

// runner runs git with nothing of the machine's or the user's config.
type runner struct {
	env    map[string]string
	config [][2]string
	// confined, if set, runs each command.
	confined *process.Spawner
	dir      string
}

func newRunner(settings *config.Settings) runner {
	git := runner{env: agent.Host{Env: settings.Env}.Pick("PATH", "SYSTEMROOT", "TMPDIR", "TEMP")}
	git = git.withEnv(map[string]string{
		"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.DevNull, "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0",
		"GIT_LITERAL_PATHSPECS": "1", "GIT_NO_LAZY_FETCH": "1", "GIT_NO_REPLACE_OBJECTS": "1", "GIT_ALLOW_PROTOCOL": "file", "LC_ALL": "C",
	})
	return git.
		set("core.hooksPath", os.DevNull).
		set("core.fsmonitor", "false").
		set("gc.autoDetach", "false").
		set("maintenance.autoDetach", "false").
		set("pack.writeReverseIndex", "false").
		set("safe.directory", "*").
		set("init.templateDir", "")
}

func (r runner) in(dir string) runner {
	r.dir = dir
	return r
}

// withEnv returns a runner with more variables. An empty value unsets one.
func (r runner) withEnv(env map[string]string) runner {
	r.env = maps.Clone(r.env)
	maps.Copy(r.env, env)
	return r
}

// withIndex returns a runner that uses another index file.
func (r runner) withIndex(file string) runner {
	return r.withEnv(map[string]string{"GIT_INDEX_FILE": file})
}

// withPatterns returns a runner that takes paths as patterns, as git-lfs needs for its own commands.
func (r runner) withPatterns() runner {
	return r.withEnv(map[string]string{"GIT_LITERAL_PATHSPECS": ""})
}

// withGlobalConfig returns a runner that also reads the machine's config, and that of the HOME in env.
// It is only for asking what those say.
func (r runner) withGlobalConfig(env map[string]string) runner {
	return r.withEnv(map[string]string{"GIT_CONFIG_NOSYSTEM": "", "GIT_CONFIG_GLOBAL": ""}).withEnv(env)
}

// set returns a runner with one more setting.
func (r runner) set(key, value string) runner {
	r.config = append(slices.Clip(r.config), [2]string{key, value})
	return r
}

// run returns what git printed, without its last line break.
func (r runner) run(ctx context.Context, args ...string) (string, error) {
	return r.runWithInput(ctx, "", args...)
}

// runWithInput is run with text for git's standard input.
func (r runner) runWithInput(ctx context.Context, input string, args ...string) (string, error) {
	var out strings.Builder
	err := r.stream(ctx, strings.NewReader(input), &out, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// succeeds answers a question that git answers with its exit status: 0 for yes, and 1 for no.
func (r runner) succeeds(ctx context.Context, args ...string) (bool, error) {
	_, err := r.run(ctx, args...)
	if exitedWithOne(err) {
		return false, nil
	}
	return err == nil, err
}

func (r runner) stream(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	return r.streamProgram(ctx, "git", stdin, stdout, args...)
}

// streamProgram passes the config in the environment, since it may hold a token and others can read a command line.
func (r runner) streamProgram(ctx context.Context, name string, stdin io.Reader, stdout io.Writer, args ...string) error {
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
	failed := &failure{command: name + " " + args[0]}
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

// failure is a run of git that did not succeed. It keeps the end of what is written to it.
type failure struct {
	command string
	stderr  []byte
	cause   error
}

const maxStderrBytes = 1000

func (f *failure) Write(said []byte) (int, error) {
	f.stderr = append(f.stderr, said...)
	f.stderr = f.stderr[max(0, len(f.stderr)-maxStderrBytes):]
	return len(said), nil
}

func (f *failure) Error() string {
	return fmt.Sprintf("%s: %s", f.command, cmp.Or(job.OneLine(string(f.stderr), maxStderrBytes), f.cause.Error()))
}

func (f *failure) Unwrap() error { return f.cause }

// exitedWithOne reports whether git exited with 1, by which many of its commands say "no" or "none". Its errors are 128 or more.
func exitedWithOne(err error) bool { return process.ExitCode(err) == 1 }

// copyObjects copies what the revisions reach from one repository to another, which checks each object's hash.
func copyObjects(ctx context.Context, from, to runner, revisions ...string) error {
	pack, sending := io.Pipe()
	var sent errgroup.Group
	sent.Go(func() error {
		defer sending.Close()
		// A partial clone lacks old files, which its remote has.
		return from.stream(ctx, linesOf(revisions...), sending, append(packCommand(), "--missing=allow-any")...)
	})
	err := to.readPack(ctx, pack)
	_ = pack.Close() // so that the sender ends too
	return errors.Join(sent.Wait(), err)
}

// packCommand looks for no deltas, since its packs do not travel far.
func packCommand() []string {
	return []string{"pack-objects", "--quiet", "--revs", "--stdout", "--window=0", "--compression=1"}
}

func (r runner) writePack(ctx context.Context, out io.Writer, revisions ...string) error {
	return r.stream(ctx, linesOf(revisions...), out, packCommand()...)
}

func (r runner) readPack(ctx context.Context, pack io.Reader) error {
	return r.stream(ctx, pack, io.Discard, "index-pack", "--stdin")
}

// splitAtNUL splits what git prints with -z.
func splitAtNUL(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}

// joinLines ends each word with a line break, and records with a NUL, as git reads them with -z.
func joinLines(words []string) string   { return strings.Join(append(slices.Clip(words), ""), "\n") }
func joinWithNUL(words []string) string { return strings.Join(append(slices.Clip(words), ""), "\x00") }

// someOf names the first of many paths, for a message.
func someOf(paths []string) string {
	const most = 20
	if len(paths) > most {
		return fmt.Sprintf("%q and %d more", paths[:most], len(paths)-most)
	}
	return fmt.Sprintf("%q", paths)
}

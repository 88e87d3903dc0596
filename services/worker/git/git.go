// Package git runs the git program for the worker: to clone and push for a caller, and to see what
// changed in a folder of the user's. No config or hook that an agent could have written is ever used.
package git

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// runner runs git with nothing of the machine's or the user's config.
type runner struct {
	env    map[string]string
	config [][2]string
	// confine, if set, is applied to each command.
	confine *sandbox.Rules
	dir     string
}

func newRunner(settings *config.Settings) runner {
	env := agent.Host{Env: settings.Env}.Pick("PATH", "SYSTEMROOT", "TMPDIR", "TEMP")
	maps.Copy(env, map[string]string{
		"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.DevNull, "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0",
		"GIT_LITERAL_PATHSPECS": "1", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "file", "LC_ALL": "C",
	})
	return runner{env: env, config: [][2]string{
		{"core.hooksPath", os.DevNull}, {"core.fsmonitor", "false"}, {"gc.autoDetach", "false"}, {"safe.directory", "*"}, {"init.templateDir", ""},
	}}
}

func (r runner) in(dir string) runner {
	r.dir = dir
	return r
}

// with returns a runner with more variables and config.
func (r runner) with(env map[string]string, config ...[2]string) runner {
	r.env, r.config = maps.Clone(r.env), slices.Concat(r.config, config)
	maps.Copy(r.env, env)
	return r
}

// run returns what git printed, without its last line break.
func (r runner) run(ctx context.Context, args ...string) (string, error) {
	out, err := r.pipe(ctx, "", args...)
	return strings.TrimSuffix(string(out), "\n"), err
}

// pipe passes the config in the environment, since it may hold a token and others can read a command line.
func (r runner) pipe(ctx context.Context, input string, args ...string) ([]byte, error) {
	program, err := process.Find("git", r.env["PATH"])
	if err != nil {
		return nil, fmt.Errorf("%w: install git", err)
	}
	spec := process.Spec{Path: program, Args: args, Dir: r.dir, Confine: r.confine, Env: []string{fmt.Sprint("GIT_CONFIG_COUNT=", len(r.config))}}
	for i, pair := range r.config {
		spec.Env = append(spec.Env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, pair[0]), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, pair[1]))
	}
	for name, value := range r.env {
		spec.Env = append(spec.Env, name+"="+value)
	}
	var stdout, stderr bytes.Buffer
	if err := process.Run(ctx, spec, strings.NewReader(input), &stdout, &stderr); err != nil {
		said := stderr.String()
		return nil, cmp.Or(context.Cause(ctx), fmt.Errorf("git %s: %s", args[0], cmp.Or(job.OneLine(said[max(0, len(said)-1000):], 1000), err.Error())))
	}
	return stdout.Bytes(), nil
}

// fields splits what git prints with -z.
func fields(out string) []string { return strings.FieldsFunc(out, func(r rune) bool { return r == 0 }) }

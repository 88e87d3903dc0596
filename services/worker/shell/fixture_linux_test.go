package shell

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/shell/toolchain"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// laptop is a user's machine, with a project in their home.
type laptop struct {
	t    *testing.T
	home string
	dir  string
	env  map[string]string
}

func newLaptop(t *testing.T) *laptop {
	t.Parallel()
	home := testenv.DirOutsideTmp(t)
	l := &laptop{t: t, home: home, dir: filepath.Join(home, "project")}
	// Go and npm are left off the PATH, since asking them takes longer than most of these tests.
	programs := testenv.DirOutsideTmp(t)
	for _, name := range strings.Fields("sh bash git cat ls mv rm mkdir touch ln sleep chmod curl env seq unshare mount grep head") {
		program, err := process.Find(name, os.Getenv("PATH"))
		testenv.Must(t, err)
		testenv.Must(t, os.Symlink(program, filepath.Join(programs, name)))
	}
	l.env = map[string]string{"HOME": home, "PATH": programs, "SHIM_DATA_DIR": filepath.Join(home, ".local/share/agentshim")}
	l.write(".gitconfig", "[user]\nname = user\nemail = user@example.com\n[commit]\ngpgsign = true\n")
	testenv.Must(t, os.Mkdir(l.dir, 0o755))
	testenv.Commit(t, l.dir, map[string]string{"a": "one\n", "sub/b": "two\n"})
	return l
}

// write takes a path in the home.
func (l *laptop) write(name, content string) {
	testenv.Write(l.t, filepath.Join(l.home, name), content)
}

func (l *laptop) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(l.home, name))
	return string(content)
}

func (l *laptop) options(permission job.Permission) Options {
	settings, err := config.Load(l.env)
	testenv.Must(l.t, err)
	env := maps.Clone(l.env)
	maps.DeleteFunc(env, func(name, _ string) bool { return strings.HasPrefix(name, "SHIM_") })
	return Options{
		Settings:   settings,
		Permission: permission,
		Dir:        l.dir,
		Temp:       testenv.Dir(l.t),
		Secrets:    settings.SecretPaths(),
		Env:        env,
		Tools:      &toolchain.Asker{Machine: toolchain.Machine{Env: env}},
	}
}

// testTurn is a running turn.
type testTurn struct {
	*Turn
	shell *Shell
	t     *testing.T
}

func (l *laptop) begin(permission job.Permission) testTurn {
	shell, err := Open(l.options(permission))
	testenv.Must(l.t, err)
	l.t.Cleanup(shell.Close)
	return testTurn{shell: shell, t: l.t}.next()
}

func (turn testTurn) next() testTurn {
	turn.Turn = turn.shell.BeginTurn()
	turn.t.Cleanup(func() { turn.end() })
	return turn
}

// end returns the turn's notes.
func (turn testTurn) end() string {
	notes, err := turn.End(turn.t.Context())
	testenv.Must(turn.t, err)
	turn.Wait()
	return strings.Join(notes, "\n")
}

func (turn testTurn) spec(script string) process.Spec {
	o := turn.shell.options
	spec := process.Spec{Path: turn.shell.Program(), Args: []string{"bash", "-ec", script}, Dir: o.Dir}
	for name, value := range o.Env {
		spec.Env = append(spec.Env, name+"="+value)
	}
	return spec
}

func (turn testTurn) try(script string) (string, error) {
	var output strings.Builder
	err := process.Run(turn.t.Context(), turn.spec(script), nil, &output, &output)
	return output.String(), err
}

// works returns the output of a script that must succeed.
func (turn testTurn) works(script string) string {
	turn.t.Helper()
	output, err := turn.try(script)
	if err != nil {
		turn.t.Errorf("`%s` failed (%v): %s", script, err, output)
	}
	return output
}

// fails checks that a script fails, and that its output holds each of the parts.
func (turn testTurn) fails(script string, parts ...string) {
	turn.t.Helper()
	output, err := turn.try(script)
	if err == nil {
		turn.t.Errorf("`%s` succeeded: %s", script, output)
	}
	holds(turn.t, output, parts...)
}

func holds(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func equal(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

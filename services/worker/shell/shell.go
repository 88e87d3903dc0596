// Package shell confines an agent's commands on one person's machine, under the permissions read and edit.
//
// The CLI itself stays outside, since it needs the user's login and their way to the model. Its adapter has it run each command
// through Shell.Program, and asks the Shell before the CLI's own tools touch a file. Each turn that runs a command gets a sandbox:
//
//   - policy.go decides which files that can read and write, with what packages repos and toolchain know.
//   - Package network is its way to the package registries.
//   - Package runner carries the commands into it, and package sandbox builds it.
//
// Where no such sandbox can be built, Rules describes the same policy for the CLI's own.
package shell

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/sandbox"
	"github.com/agentshim/agentshim/services/worker/shell/runner"
	"github.com/agentshim/agentshim/services/worker/shell/toolchain"
)

// Options describe the commands of one CLI. All paths are real ones.
type Options struct {
	Settings   *config.Settings
	Permission job.Permission
	// Dir is the folder that the agent works in. Within is the private workspace that this lies in, if it does.
	Dir    string
	Within string
	// Repository identifies the set of caches. If it is empty, that is the repository around Origin or else around Dir.
	Repository string
	// Origin is the user's folder that Dir is a copy of, if it is one.
	Origin string
	// Temp is the CLI's temporary folder. The shell keeps its own files there.
	Temp string
	// OwnInTemp names the folders that the CLI keeps for itself in the commands' temporary folder.
	OwnInTemp []string
	// Readable are more folders that the agent may read, such as the CLI's home.
	Readable []string
	// Secrets are hidden whatever the settings say, and SecretVariables are taken out of the commands' environment.
	Secrets         []string
	SecretVariables []string
	// Env is the commands' environment, as far as the worker has chosen it.
	Env   map[string]string
	Tools *toolchain.Asker
}

func (o Options) home() string { return config.RealPath(o.Settings.Home()) }

// machine has all of the user's variables, since some that commands do not get say where credentials lie.
func (o Options) machine() toolchain.Machine {
	env := map[string]string{}
	maps.Copy(env, o.Settings.Env)
	env["HOME"] = o.home()
	return toolchain.Machine{Env: env}
}

func (o Options) commandsTemp() string { return filepath.Join(o.Temp, "tmp") }

func (o Options) cliTemp() []sandbox.Protected {
	var folders []sandbox.Protected
	for _, name := range o.OwnInTemp {
		folders = append(folders, sandbox.Protected{Path: filepath.Join(o.commandsTemp(), name), IsDir: true})
	}
	return folders
}

// makeTemp makes the commands' temporary folder.
func (o Options) makeTemp() error {
	errs := []error{os.MkdirAll(o.commandsTemp(), 0o700)}
	for _, folder := range o.cliTemp() {
		errs = append(errs, os.MkdirAll(folder.Path, 0o700))
	}
	return errors.Join(errs...)
}

// Shell takes one CLI's commands. It is safe for concurrent use.
type Shell struct {
	options  Options
	listener *net.UnixListener

	mu sync.Mutex
	// turn is the latest one. It is nil before the first.
	turn *Turn
}

// Open starts to take commands, and refuses them until a turn begins.
func Open(options Options) (*Shell, error) {
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	s := &Shell{options: options}
	if err := errors.Join(options.makeTemp(), os.Symlink(binary, s.Program())); err != nil {
		return nil, err
	}
	s.listener, err = listen(options.Temp, runner.SocketName)
	if err != nil {
		return nil, err
	}
	go s.accept()
	return s, nil
}

// listen names the folder by a descriptor, since a socket's address may have only about 100 bytes.
func listen(dir, name string) (*net.UnixListener, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), name)})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // That name is about to mean something else.
	return listener, nil
}

// Program returns the path of a program that runs its arguments as a command in the sandbox.
func (s *Shell) Program() string { return filepath.Join(s.options.Temp, runner.ClientName) }

// Temp returns the commands' temporary folder.
func (s *Shell) Temp() string { return s.options.commandsTemp() }

func (s *Shell) accept() {
	for {
		conn, err := s.listener.AcceptUnix()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			if client, err := conn.File(); err == nil {
				defer client.Close()
				s.serve(client)
			}
		}()
	}
}

func (s *Shell) serve(client *os.File) {
	err := errNoTurn
	if turn := s.latest(); turn != nil {
		err = turn.serve(client)
	}
	if err != nil {
		runner.Refuse(client, err)
	}
}

func (s *Shell) latest() *Turn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.turn
}

// BeginTurn lets commands run until the turn's End. The last turn must have ended.
func (s *Shell) BeginTurn() *Turn {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.turn = newTurn(s.options, s.turn)
	return s.turn
}

// CheckRead implements agent.Shell.
func (s *Shell) CheckRead(path string) error { return s.check(sandbox.Read, path) }

// CheckWrite implements agent.Shell.
func (s *Shell) CheckWrite(path string) error { return s.check(sandbox.Write, path) }

func (s *Shell) check(action sandbox.Action, path string) error {
	turn := s.latest()
	if turn == nil {
		return errNoTurn
	}
	return turn.check(action, config.RealPath(s.options.absolute(path)))
}

// absolute resolves a path as a CLI's own tools do.
func (o Options) absolute(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		path = o.Settings.ExpandHome(path)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(o.Dir, path)
	}
	return filepath.Clean(path)
}

// Memory returns how many bytes of private memory the running turn's commands use.
func (s *Shell) Memory() int64 {
	if turn := s.latest(); turn != nil {
		return turn.memory()
	}
	return 0
}

// KillCommands ends the running turn's commands, with no time for them to clear up.
func (s *Shell) KillCommands() {
	if turn := s.latest(); turn != nil {
		turn.kill()
	}
}

// Close takes no more commands. A running turn still needs its End.
func (s *Shell) Close() { _ = s.listener.Close() }

// WithTurn gives use the Program of a shell of its own, in which one turn lasts until use returns. The notes are as for Turn.End.
func WithTurn(ctx context.Context, options Options, use func(program string) error) (notes []string, err error) {
	s, err := Open(options)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	turn := s.BeginTurn()
	defer turn.Wait()
	defer func() { notes, _ = turn.End(ctx) }() // The command has had any error.
	return nil, use(s.Program())
}

// Run takes a turn with one command, and returns its output. It is for trying the sandbox out.
func Run(ctx context.Context, options Options, command ...string) (string, error) {
	var output strings.Builder
	_, err := WithTurn(ctx, options, func(program string) error {
		spec := process.Spec{Path: program, Args: command, Dir: options.Dir}
		for name, value := range options.Env {
			spec.Env = append(spec.Env, name+"="+value)
		}
		return process.Run(ctx, spec, nil, &output, &output)
	})
	return strings.TrimSpace(output.String()), err
}

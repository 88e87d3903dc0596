// Package cli is agentshim's command line. Each command parses its flags, calls another package, and prints the result.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/daemon"
	"github.com/agentshim/agentshim/internal/doctor"
	"github.com/agentshim/agentshim/internal/native"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/redact"
)

// Program is one run of agentshim. Its function fields connect the commands to the gateway and the worker.
type Program struct {
	Version string
	// Environment has the form of os.Environ.
	Environment []string
	Stdin       io.Reader
	Stdout      io.Writer
	Stderr      io.Writer

	NewGateway daemon.NewGateway
	// CheckCallers returns an error if a gateway could not authenticate callers with these settings.
	CheckCallers func(*config.Settings) error
	NewWorkers   daemon.NewWorkers
	// CheckWorker returns an error if a worker could not start with these settings on this machine.
	CheckWorker func(*config.Settings) error
	Containers  Containers
	// AgentEnvironment returns the variables that matter to agentshim or to an agent. A local engine is sent only these.
	AgentEnvironment func(*config.Settings) map[string]string
	ExamineAgent     doctor.ExamineAgent
	NativeCLIs       native.CLIs

	// secrets are those of the loaded settings. They are masked in the error that ends the program.
	secrets redact.Secrets
}

// exitCode is an error whose cause has been printed already.
type exitCode int

const (
	exitOK      exitCode = 0
	exitFailed  exitCode = 1
	exitError   exitCode = 2
	exitTimeout exitCode = 124
	exitKilled  exitCode = 130
)

func (c exitCode) Error() string { return "exit code " + strconv.Itoa(int(c)) }

// Run runs the command line in args, which begins with the program's name, and returns the exit code.
func (p *Program) Run(ctx context.Context, args []string) int {
	root := p.rootCommand()
	root.SetArgs(commandArgs(args))
	err := root.ExecuteContext(ctx)
	if err == nil {
		return int(exitOK)
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	fmt.Fprintln(p.Stderr, "agentshim:", p.secrets.String(err.Error()))
	return int(exitError)
}

// commandArgs drops the program's name. Under the names of codex-gemini-mcp's two servers, the program stands in for them.
func commandArgs(args []string) []string {
	switch strings.TrimSuffix(strings.ToLower(filepath.Base(args[0])), ".exe") {
	case "codex-mcp":
		return append([]string{"stdio", "codex"}, args[1:]...)
	case "gemini-mcp":
		return append([]string{"stdio", "gemini"}, args[1:]...)
	default:
		return args[1:]
	}
}

func (p *Program) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "agentshim",
		Short:         "Serve Claude Code, Codex and Gemini CLI as tools for any MCP client",
		Version:       p.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetIn(p.Stdin)
	root.SetOut(p.Stdout)
	root.SetErr(p.Stderr)
	root.AddCommand(
		askCommand(p),
		backupCommand(p),
		bestOfCommand(p),
		connectCommand(p),
		consoleCommand(p),
		doctorCommand(p),
		engineCommand(p),
		gatewayCommand(p),
		healthCommand(p),
		jobsCommand(p),
		loginCommand(p),
		pushCommand(p),
		pullRequestCommand(p),
		restoreCommand(p),
		reviewCommand(p),
		sandboxCommand(p),
		serveCommand(p),
		sessionsCommand(p),
		stdioCommand(p),
		storageCommand(p),
		tokenCommand(p),
		usageCommand(p),
		versionCommand(p),
		workerCommand(p),
	)
	return root
}

func versionCommand(p *Program) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run:   func(*cobra.Command, []string) { fmt.Fprintln(p.Stdout, "agentshim", p.Version) },
	}
}

// completeWords makes a shell offer these words, and no file names.
func completeWords(words ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

// completeFlag makes a shell offer these words for a flag, which must exist.
func completeFlag(cmd *cobra.Command, name string, words ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, completeWords(words...)))
}

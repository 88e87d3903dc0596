// Package cli is the commands that people and scripts use to talk to a gateway.
package cli

import (
	"context"
	"maps"
	"reflect"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/pkg/config"
)

// Session is what a command works with.
type Session struct {
	Settings *config.Settings
	Client   *client.Client
	// Env is the part of the environment that a local engine is sent.
	Env map[string]string
	// Out is for what was asked for, and Err for all else.
	Out, Err *Output
}

// Open gives a command its session. It connects to nothing yet.
type Open func(*cobra.Command) (*Session, error)

// Commands returns all of the package's commands.
func Commands(open Open) []*cobra.Command {
	return []*cobra.Command{
		askCommand(open), jobsCommand(open), sessionsCommand(open), usageCommand(open), connectCommand(open), consoleCommand(open),
		loginCommand(open), tokenCommand(),
	}
}

func (open Open) run(body func(ctx context.Context, s *Session, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		s, err := open(cmd)
		if err != nil {
			return err
		}
		if err := body(cmd.Context(), s, args); err != nil {
			return err
		}
		if failure := s.Out.checked.failure.Load(); failure != nil {
			return *failure
		}
		return nil
	}
}

// Exit is an exit code whose cause has been printed already.
type Exit int

// The exit codes besides 0.
const (
	ExitFailed  Exit = 1
	ExitError   Exit = 2
	ExitTimeout Exit = 124
	ExitKilled  Exit = 130
)

func (e Exit) Error() string { return "exit code " + strconv.Itoa(int(e)) }

// withoutEmpty drops the arguments whose flags were left out.
func withoutEmpty(args client.Args) client.Args {
	maps.DeleteFunc(args, func(_ string, value any) bool { return reflect.ValueOf(value).IsZero() })
	return args
}

func choices(words ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

// completeFlag cannot fail for a flag that exists.
func completeFlag(cmd *cobra.Command, name string, words ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, choices(words...)))
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/native"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
	"github.com/agentshim/agentshim/services/worker/process"
)

const openHelp = `Go on with a conversation in the agent's own CLI, on this machine. The conversation itself stays as it is.
Its files come in a new folder, with fresh git config and hooks, and without the CLI settings that the agent changed.
A conversation that works in a folder of yours goes on there.
Without a terminal, or with --print, the command that starts the CLI is printed. Otherwise the exit code is the CLI's.`

const openExamples = `  agentshim sessions open fix
  agentshim sessions open fix --dir ../fix -- --model sonnet
  eval "$(agentshim sessions open fix)"`

func openConversationCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "open CONTEXT [-- CLI-ARGUMENT...]",
		Short:   "Go on with a conversation in the agent's own CLI",
		Long:    openHelp,
		Example: openExamples,
		Args:    oneBeforeDash,
	}
	var options native.OpenOptions
	agent := addAgentFilter(cmd)
	cmd.Flags().StringVarP(&options.Dir, "dir", "C", "", "make this folder for the files (default ~/agentshim-sessions/CONTEXT)")
	cmd.Flags().BoolVar(&options.LastSaved, "last-saved", false, "open it as last saved, though a later turn is running or unsaved")
	onlyPrint := cmd.Flags().Bool("print", false, "print the command that starts the CLI, and do not run it")
	asJSON := cmd.Flags().Bool("json", false, "print JSON, and do not start the CLI")
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, args []string) error {
		options.Conversation = api.ConversationRef{ContextID: args[0], Agent: *agent}
		if err := makeAbsolute(&options.Dir); err != nil {
			return err
		}
		opened, err := interruptibly(ctx, s.machine.Open, options)
		if err != nil {
			return err
		}
		command := nativeCommand(s, opened, args[1:])
		if *asJSON {
			return s.out.printJSON(struct {
				native.Opened
				Command []string `json:"command"`
			}{opened, command})
		}
		describeOpened(s.err, opened)
		if *onlyPrint || !s.out.isTerminal || !isTerminal(p.Stdin) {
			fmt.Fprintln(s.out, inFolder(opened.Dir, command...))
			return nil
		}
		return p.runNative(s, opened.Dir, command)
	})
	return cmd
}

func oneBeforeDash(cmd *cobra.Command, args []string) error {
	if dash := cmd.ArgsLenAtDash(); dash == 1 || dash < 0 && len(args) == 1 {
		return nil
	}
	return errors.New("give one conversation, and any arguments for the CLI after --")
}

// makeAbsolute leaves an empty path as it is.
func makeAbsolute(path *string) (err error) {
	if *path != "" {
		*path, err = filepath.Abs(*path)
	}
	return err
}

// nativeCommand returns the command that goes on with an opened session. A relative SHIM_AGENT_BIN is from the current folder.
func nativeCommand(s *session, opened native.Opened, more []string) []string {
	program := s.settings.ExpandHome(cmp.Or(s.settings.ForAgent(opened.Agent, "BIN"), opened.Agent))
	if filepath.Base(program) != program {
		_ = makeAbsolute(&program) // Without a current folder, the program will not be found.
	}
	return slices.Concat([]string{program}, s.machine.CLIs[opened.Agent].ResumeArgs(opened.SessionID), more)
}

// inFolder returns a line for a shell that runs a command in a folder.
func inFolder(dir string, command ...string) string {
	return "cd " + shellescape.Quote(dir) + " && " + shellescape.QuoteCommand(command)
}

func describeOpened(out *output, opened native.Opened) {
	if opened.Top == "" {
		out.notef("The conversation goes on in your folder %s, as that is now.", opened.Dir)
	} else {
		out.notef("The conversation's files are in %s.", opened.Top)
	}
	var changed, deleted []string
	for _, file := range opened.Withheld {
		if file.Deleted {
			deleted = append(deleted, file.Path)
		} else {
			changed = append(changed, file.Path)
		}
	}
	if len(changed) > 0 {
		out.warnf("Withheld, since your CLI would obey or follow them, and they are not as the conversation's first commit has them: %s. "+
			"They lie in %s.", gitcmd.SomeOf(changed), opened.WithheldDir)
	}
	if len(deleted) > 0 {
		out.warnf("Put back, since they are settings that the agent deleted: %s.", gitcmd.SomeOf(deleted))
	}
	for _, note := range opened.Notes {
		out.notef("%s", note)
	}
}

// runNative gives the terminal to a CLI until that ends.
func (p *Program) runNative(s *session, dir string, command []string) error {
	program, err := process.Find(command[0], s.settings.Env["PATH"])
	if err != nil {
		return fmt.Errorf("%w: install it, and run %s", err, inFolder(dir, command...))
	}
	cli := exec.Command(program, command[1:]...)
	cli.Dir = dir
	cli.Env = append(slices.Clone(p.Environment), "PWD="+dir)
	cli.Stdin = p.Stdin
	cli.Stdout = p.Stdout
	cli.Stderr = p.Stderr
	// The terminal sends these to the CLI too, which decides what they mean.
	fromKeys := make(chan os.Signal, 1)
	signal.Notify(fromKeys, os.Interrupt, syscall.SIGQUIT)
	defer signal.Stop(fromKeys)
	err = cli.Run()
	if cli.ProcessState == nil {
		return err
	}
	s.err.notef("To go on here: %s", inFolder(dir, command...))
	s.err.notef("To bring it back: %s", inFolder(dir, "agentshim", "sessions", "import", "--replace"))
	switch code := cli.ProcessState.ExitCode(); {
	case code < 0:
		return exitKilled
	case code > 0:
		return exitCode(code)
	default:
		return nil
	}
}

const importHelp = `Make a conversation of a session of your own Claude Code, Codex or Gemini CLI, with a copy of its folder as that is now:
uncommitted and untracked files, and unpushed commits. Files that git ignores are left out. The session and the folder stay as they are.
Without an id, the session is the one last used in the current folder.
The conversation is named after the session's id. A session that came from ` + "`sessions open`" + ` goes back to its conversation.`

const importExamples = `  agentshim sessions import --context fix
  agentshim sessions import 64ed4e9b-f049-4cdf-8db5-bc15f3095141 --include .env.test
  agentshim sessions import --replace`

// defaultHistory is enough for the agent to see how the project's commits look, and small beside the files.
const defaultHistory = 50

func importSessionCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "import [SESSION-ID]",
		Short:   "Make a conversation of a session of the agent's own CLI, with its folder",
		Long:    importHelp,
		Example: importExamples,
		Args:    cobra.MaximumNArgs(1),
	}
	var options native.ImportOptions
	flags := cmd.Flags()
	flags.StringVar(&options.Agent, "agent", "", "look only at this agent's sessions")
	flags.StringVarP(&options.ContextID, "context", "c", "", "give the conversation this name")
	flags.BoolVar(&options.Replace, "replace", false, "put it in the place of the conversation that has the name")
	flags.StringVarP(&options.Dir, "dir", "C", "", "take this folder for the session's")
	flags.StringArrayVar(&options.Include, "include", nil, "take this file or folder although git ignores it; repeat it for each one")
	flags.StringVar(&options.Repo, "repo", "", "fetch from and push to this git URL (default the branch's remote)")
	history := flags.Uint("history", defaultHistory, "take this many commits from before the unpushed ones")
	flags.BoolVar(&options.NoFiles, "no-files", false, "take only the session, for an empty workspace")
	flags.BoolVar(&options.InPlace, "in-place", false, "have the local engine go on in the folder itself, and not in a copy")
	asJSON := flags.Bool("json", false, "print JSON")
	completeFlag(cmd, "agent", config.BuiltInAgents()...)
	for _, aboutFiles := range []string{"include", "repo", "history"} {
		cmd.MarkFlagsMutuallyExclusive("no-files", "in-place", aboutFiles)
	}
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, args []string) error {
		if len(args) == 1 {
			options.SessionID = args[0]
		}
		options.History = int(min(*history, 1<<30))
		options.Here = "."
		err := errors.Join(makeAbsolute(&options.Here), makeAbsolute(&options.Dir))
		for i := range options.Include {
			err = errors.Join(err, makeAbsolute(&options.Include[i]))
		}
		if err != nil {
			return err
		}
		imported, err := interruptibly(ctx, s.machine.Import, options)
		if err != nil {
			return err
		}
		if *asJSON {
			return s.out.printJSON(imported)
		}
		describeImported(s.err, imported)
		fmt.Fprintln(s.out, imported.ContextID)
		return nil
	})
	return cmd
}

func describeImported(out *output, imported native.Imported) {
	with := "no files"
	if imported.Top != "" {
		with = fmt.Sprintf("%d files of %s", imported.Files, imported.Top)
	} else if imported.Directory != "" {
		with = "its folder " + imported.Directory
	}
	out.notef("Imported the %s session %s, with %s.", imported.Agent, *cmp.Or(imported.SessionID, new("")), with)
	if len(imported.Ignored) > 0 {
		out.notef("Left out as ignored, unless you name them with --include: %s.", gitcmd.SomeOf(imported.Ignored))
	}
	for _, note := range imported.Notes {
		out.warnf("%s", note)
	}
	out.notef("To go on: agentshim ask %s --context %s PROMPT", imported.Agent, shellescape.Quote(imported.ContextID))
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/storage"
	"github.com/agentshim/agentshim/pkg/backup"
	"github.com/agentshim/agentshim/pkg/config"
)

const ownSettingsHelp = "\nRun it where the service runs, with the service's own settings. It does not use SHIM_URL or a token."

func backupCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "backup [FILE]",
		Short:   "Copy all conversations and jobs, even while the service runs",
		Long:    "Copy all conversations and jobs to a file, or else to stdout, even while the service runs." + ownSettingsHelp,
		Example: "  agentshim backup monday.backup\n  agentshim backup | ssh vault 'cat > monday.backup'",
		Args:    cobra.MaximumNArgs(1),
	}
	addSettingFlags(cmd, dataDirFlag)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		settings, err := p.loadSettings(cmd, nil)
		if err != nil {
			return err
		}
		ctx, stop := untilInterrupted(cmd.Context())
		defer stop()
		summary, err := p.backUp(ctx, settings, fileArgument(args))
		if err != nil {
			return fmt.Errorf("no backup was made: %w", err)
		}
		fmt.Fprintf(p.Stderr, "Backed up %s from %s.\n", summary, storage.StoreName(settings))
		return nil
	}
	return cmd
}

func (p *Program) backUp(ctx context.Context, settings *config.Settings, file string) (backup.Summary, error) {
	if file != "" {
		return storage.BackupToFile(ctx, settings, p.Version, file)
	}
	if isTerminalFile(p.Stdout) {
		return backup.Summary{}, errors.New("name a file, or redirect stdout")
	}
	return storage.Backup(ctx, settings, p.Version, p.Stdout)
}

func restoreCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore [FILE]",
		Short: "Put a backup into an empty deployment that is not running",
		Long:  "Put a backup from a file, or else from stdin, into an empty deployment that is not running." + ownSettingsHelp,
		Args:  cobra.MaximumNArgs(1),
	}
	addSettingFlags(cmd, dataDirFlag)
	check := cmd.Flags().Bool("check", false, "only check that the backup is whole")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		in := p.Stdin
		if name := fileArgument(args); name != "" {
			file, err := os.Open(name)
			if err != nil {
				return err
			}
			defer file.Close()
			in = file
		}
		if isTerminalFile(in) {
			return errors.New("name a file, or redirect stdin")
		}
		if *check {
			return p.checkBackup(in)
		}
		return p.restore(cmd, in)
	}
	return cmd
}

func (p *Program) checkBackup(in io.Reader) error {
	summary, err := backup.Verify(in)
	if err != nil {
		return err
	}
	fmt.Fprintf(p.Stdout, "The backup is whole. It has %s.\n", summary)
	return nil
}

// restore lets a signal end the process at once, even while it waits for stdin. The next restore clears up.
func (p *Program) restore(cmd *cobra.Command, in io.Reader) error {
	settings, err := p.loadSettings(cmd, nil)
	if err != nil {
		return err
	}
	restored, err := storage.Restore(cmd.Context(), settings, in)
	if err != nil {
		return err
	}
	fmt.Fprintf(p.Stdout, "Restored %s into %s.\n", restored.Summary, storage.StoreName(settings))
	if restored.FailedJobs > 0 {
		fmt.Fprintf(p.Stdout, "Unfinished jobs that have failed with worker_lost, and will not run again: %d.\n", restored.FailedJobs)
	}
	return nil
}

func storageCommand(p *Program) *cobra.Command {
	move := &cobra.Command{
		Use:   "move",
		Short: "Move all blobs to where new ones go: the bucket in SHIM_BLOB_URL, or else NATS",
		Long: "Move all blobs to where new ones go: the bucket in SHIM_BLOB_URL, or else NATS.\n" +
			"The service may run meanwhile, and a move that was cut short can be run again." + ownSettingsHelp,
		Args: cobra.NoArgs,
	}
	addSettingFlags(move, dataDirFlag)
	move.RunE = func(cmd *cobra.Command, _ []string) error {
		settings, err := p.loadSettings(cmd, nil)
		if err != nil {
			return err
		}
		ctx, stop := untilInterrupted(cmd.Context())
		defer stop()
		moved, err := storage.Move(ctx, settings)
		if err != nil {
			return err
		}
		fmt.Fprintf(p.Stdout, "Moved %.1f MiB. All blobs are now in %s.\n", float64(moved.Bytes)/(1<<20), moved.To)
		return nil
	}
	cmd := &cobra.Command{Use: "storage", Short: "Move transcripts and workspaces between NATS and a bucket"}
	cmd.AddCommand(move)
	return cmd
}

// fileArgument returns the file that the arguments name, or "" for stdin or stdout.
func fileArgument(args []string) string {
	if len(args) == 0 || args[0] == "-" {
		return ""
	}
	return args[0]
}

func isTerminalFile(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && isTerminal(file)
}

// untilInterrupted lets a command give its lease back at the first signal. A second ends the process.
func untilInterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

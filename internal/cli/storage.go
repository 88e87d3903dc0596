package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/storage"
	"github.com/agentshim/agentshim/pkg/backup"
	"github.com/agentshim/agentshim/pkg/config"
)

const ownSettingsHelp = "\nRun it where the service runs, with the service's own settings. It does not use SHIM_URL or a token."

func backupCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup [FILE | --keep N FOLDER]",
		Short: "Copy all conversations and jobs, even while the service runs",
		Long:  "Copy all conversations and jobs to a file, or else to stdout, even while the service runs." + ownSettingsHelp,
		Example: "  agentshim backup monday.backup\n  agentshim backup --keep 7 /backups\n" +
			"  agentshim backup | ssh vault 'cat > monday.backup'",
		Args: cobra.MaximumNArgs(1),
	}
	addSettingFlags(cmd, dataDirFlag)
	keep := cmd.Flags().Int("keep", 0, "write a dated file into a folder, and then delete all but the newest `N` such files")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		target := fileArgument(args)
		if cmd.Flags().Changed("keep") && (*keep < 1 || target == "") {
			return errors.New("with --keep, name a folder and keep at least 1 backup, as in: agentshim backup --keep 7 /backups")
		}
		settings, err := p.loadSettings(cmd, nil)
		if err != nil {
			return err
		}
		ctx, stop := untilInterrupted(cmd.Context())
		defer stop()
		written, summary, err := p.backUp(ctx, settings, target, *keep)
		if err != nil {
			return fmt.Errorf("no backup was made: %w", err)
		}
		fmt.Fprintf(p.Stderr, "Backed up %s from %s to %s.\n", summary, storage.StoreName(settings), written)
		return nil
	}
	return cmd
}

// backUp returns the name of what it has written to.
func (p *Program) backUp(ctx context.Context, settings *config.Settings, target string, keep int) (string, backup.Summary, error) {
	if keep > 0 {
		return storage.Folder(target).Add(ctx, settings, p.Version, keep)
	}
	if target != "" {
		summary, err := storage.BackupToFile(ctx, settings, p.Version, target)
		return target, summary, err
	}
	if isTerminal(p.Stdout) {
		return "", backup.Summary{}, errors.New("name a file, or redirect stdout")
	}
	summary, err := storage.Backup(ctx, settings, p.Version, p.Stdout)
	return "stdout", summary, err
}

func restoreCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore [FILE | FOLDER]",
		Short: "Put a backup into an empty deployment that is not running",
		Long: "Put a backup from a file, or else from stdin, into an empty deployment that is not running.\n" +
			"Of a folder that `backup --keep` has filled, the newest is taken." + ownSettingsHelp,
		Args: cobra.MaximumNArgs(1),
	}
	addSettingFlags(cmd, dataDirFlag)
	check := cmd.Flags().Bool("check", false, "only check that the backup is whole")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		in := p.Stdin
		if name := fileArgument(args); name != "" {
			file, err := p.openBackup(name)
			if err != nil {
				return err
			}
			defer file.Close()
			in = file
		}
		if isTerminal(in) {
			return errors.New("name a file, or redirect stdin")
		}
		if *check {
			return p.checkBackup(in)
		}
		return p.restore(cmd, in)
	}
	return cmd
}

// openBackup opens a file, or the newest backup of a folder.
func (p *Program) openBackup(path string) (*os.File, error) {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return os.Open(path)
	}
	newest, err := storage.Folder(path).Newest()
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(p.Stderr, "The newest backup is %s.\n", newest)
	return os.Open(newest)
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

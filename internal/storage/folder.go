package storage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/agentshim/agentshim/pkg/backup"
	"github.com/agentshim/agentshim/pkg/config"
)

// datedName is the layout of a backup's name in a Folder. Such names sort by their time.
const datedName = "agentshim-20060102T150405Z.backup"

// abandonedAfter is how long nothing must have been written to an unfinished backup before it counts as that of a killed process.
const abandonedAfter = time.Hour

var (
	wholeBackup   = regexp.MustCompile(`^agentshim-\d{8}T\d{6}Z\.backup$`)
	partialBackup = regexp.MustCompile(`^agentshim-\d{8}T\d{6}Z\.backup\.\d+\.partial$`)
)

// Folder is the path of a folder of backups that are named by their time. Its other files are left alone.
type Folder string

// Add takes a backup into the folder, and returns its path. Only once that is whole does it delete all but the newest keep.
func (f Folder) Add(ctx context.Context, settings *config.Settings, version string, keep int) (string, backup.Summary, error) {
	if err := f.removeAbandoned(); err != nil {
		return "", backup.Summary{}, err
	}
	path := filepath.Join(string(f), time.Now().UTC().Format(datedName))
	summary, err := BackupToFile(ctx, settings, version, path)
	if err != nil {
		return "", summary, err
	}
	if err := f.prune(path, keep); err != nil {
		slog.WarnContext(ctx, "the backup is whole, but older ones could not be deleted", "error", err)
	}
	return path, summary, nil
}

// Newest returns the path of the folder's latest backup.
func (f Folder) Newest() (string, error) {
	paths, err := f.list(wholeBackup)
	if err != nil {
		return "", err
	}
	if len(paths) == 0 {
		return "", fmt.Errorf("the folder %s has no backup that --keep has made: name the backup's file", f)
	}
	return paths[len(paths)-1], nil
}

// prune deletes the oldest backups until keep are left. It spares added, which is not the last by name if a clock was wrong.
func (f Folder) prune(added string, keep int) error {
	paths, err := f.list(wholeBackup)
	surplus := len(paths) - keep
	for _, path := range paths {
		if surplus > 0 && path != added {
			err = errors.Join(err, os.Remove(path))
			surplus--
		}
	}
	return err
}

func (f Folder) removeAbandoned() error {
	paths, err := f.list(partialBackup)
	for _, path := range paths {
		info, statErr := os.Stat(path)
		if statErr == nil && time.Since(info.ModTime()) > abandonedAfter {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

// list returns the paths of the files whose names match, oldest first.
func (f Folder) list(name *regexp.Regexp) ([]string, error) {
	entries, err := os.ReadDir(string(f))
	if err != nil {
		return nil, fmt.Errorf("read the folder of backups: %w", err)
	}
	var paths []string
	for _, entry := range entries {
		if entry.Type().IsRegular() && name.MatchString(entry.Name()) {
			paths = append(paths, filepath.Join(string(f), entry.Name()))
		}
	}
	return paths, nil
}

package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/agentshim/agentshim/internal/engine"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/backup"
	"github.com/agentshim/agentshim/pkg/config"
)

// Backup writes a backup of the deployment that the settings name, whether or not that is running. It verifies what it writes.
func Backup(ctx context.Context, settings *config.Settings, version string, out io.Writer) (backup.Summary, error) {
	written, toVerify := io.Pipe()
	verified := make(chan error, 1)
	var summary backup.Summary
	go func() {
		var err error
		summary, err = backup.Verify(written)
		written.CloseWithError(err)
		verified <- err
	}()

	out = io.MultiWriter(out, toVerify)
	err := runInEngine(ctx, settings, backupCommand, out)
	if errors.Is(err, engine.ErrNotRunning) {
		err = withBackend(ctx, settings, func(shared *backend.Backend) error { return backup.Write(ctx, shared, version, out) })
	}
	_ = toVerify.Close() // It cannot fail.
	verifyErr := <-verified
	return summary, cmp.Or(err, verifyErr)
}

// BackupToFile is Backup into a file that only this user can read. It replaces an earlier file only with a whole backup.
func BackupToFile(ctx context.Context, settings *config.Settings, version, path string) (backup.Summary, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return backup.Summary{}, fmt.Errorf("%s is not a regular file: name a file, or - for stdout", path)
	}
	if _, err := os.Readlink(path); err == nil {
		path = config.RealPath(path) // The link is to stay.
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if err != nil {
		return backup.Summary{}, err
	}
	defer os.Remove(file.Name())

	summary, err := Backup(ctx, settings, version, file)
	if err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return backup.Summary{}, err
	}
	return summary, os.Rename(file.Name(), path)
}

// withBackend opens a deployment that exists already, for as long as use takes.
func withBackend(ctx context.Context, settings *config.Settings, use func(*backend.Backend) error) error {
	errNothingStored := fmt.Errorf("nothing is stored in %s: run this with the service's own settings, where it runs", StoreName(settings))
	if settings.RedisURL == "" && !exists(settings.StoreFile()) {
		return errNothingStored
	}
	parts, err := connect(ctx, settings, waitBriefly)
	if err != nil {
		return err
	}
	defer parts.Close()
	isNew, err := parts.IsNew(ctx)
	if err != nil {
		return err
	}
	if isNew {
		return errNothingStored
	}
	shared, err := parts.Visit(ctx, settings.AcceptStoreID)
	if err != nil {
		return err
	}
	return use(shared)
}

// StoreName names the settings' store for a person.
func StoreName(settings *config.Settings) string {
	if settings.RedisURL != "" {
		return "the Redis in SHIM_REDIS_URL"
	}
	return settings.StoreFile()
}

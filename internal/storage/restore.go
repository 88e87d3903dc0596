package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/agentshim/agentshim/internal/engine"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/backup"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

// Restored says what a restore has done.
type Restored struct {
	backup.Summary
	// FailedJobs counts the jobs that were unfinished when the backup was taken.
	FailedJobs int
}

// Restore puts a backup into the empty deployment that the settings name. It reads the backup twice, and changes nothing
// before it has found it whole.
func Restore(ctx context.Context, settings *config.Settings, in io.Reader) (Restored, error) {
	if settings.RedisURL == "" || settings.NATSURL == "" {
		if status, err := engine.QueryStatus(ctx, settings); err == nil {
			return Restored{}, fmt.Errorf("%s is running in %s: stop it, or set SHIM_DATA_DIR to another folder", status, settings.DataDir)
		}
	}
	archive, release, err := rereadable(in)
	if err != nil {
		return Restored{}, err
	}
	defer release()
	summary, err := backup.Verify(io.NewSectionReader(archive.Outer()))
	if err != nil {
		return Restored{}, fmt.Errorf("%w. Nothing was restored", err)
	}

	parts, err := connect(ctx, settings, waitBriefly)
	if err != nil {
		return Restored{}, err
	}
	defer parts.Close()
	restored := Restored{Summary: summary}
	err = parts.Restore(ctx, settings.AcceptStoreID, func(ctx context.Context, target *backend.Backend) error {
		if err := backup.Load(ctx, archive, target); err != nil {
			return err
		}
		jobs := broker.New(target, BrokerOptions(settings))
		if err := trashStrays(ctx, target, jobs); err != nil {
			slog.WarnContext(ctx, "the backup may have a few blobs that nothing refers to, and they will stay", "error", err)
		}
		restored.FailedJobs, err = jobs.FailUnfinished(ctx, lostInRestore(summary.TakenAt))
		return err
	})
	if errors.Is(err, backend.ErrStoreNotEmpty) {
		err = fmt.Errorf("%w: %s", err, howToGetAnEmptyStore(settings))
	}
	return restored, err
}

func trashStrays(ctx context.Context, target *backend.Backend, jobs *broker.Broker) error {
	owners, err := target.Blobs.Owners(ctx)
	if err != nil {
		return err
	}
	return jobs.TrashStrays(ctx, owners)
}

func howToGetAnEmptyStore(settings *config.Settings) string {
	if settings.RedisURL != "" {
		return "name an empty Redis, or another of its databases, in SHIM_REDIS_URL"
	}
	return fmt.Sprintf("move %s and %s away, or set SHIM_DATA_DIR to another folder", settings.StoreFile(), settings.BusDir())
}

func lostInRestore(takenAt time.Time) *job.Error {
	return job.Errorf(job.WorkerLost, "the service was restored from a backup of %s, when this job had not ended. It may have run since, "+
		"so it is not run again; the conversation goes on from the turn before", takenAt.Format(time.RFC3339))
}

// rereadable returns the rest of a regular file as it is, and copies any other input to a temporary file.
func rereadable(in io.Reader) (content *io.SectionReader, release func(), err error) {
	if file, ok := in.(*os.File); ok {
		info, statErr := file.Stat()
		start, seekErr := file.Seek(0, io.SeekCurrent)
		if statErr == nil && seekErr == nil && info.Mode().IsRegular() {
			return io.NewSectionReader(file, start, info.Size()-start), func() {}, nil
		}
	}
	spool, err := os.CreateTemp("", "agentshim-restore-")
	if err != nil {
		return nil, nil, err
	}
	_ = os.Remove(spool.Name()) // Where an open file can be removed, not even a kill leaves it behind.
	release = func() {
		_ = spool.Close()
		_ = os.Remove(spool.Name())
	}
	size, err := io.Copy(spool, in)
	if err != nil {
		release()
		return nil, nil, fmt.Errorf("copy the backup to TMPDIR, to check it before it is restored: %w", err)
	}
	return io.NewSectionReader(spool, 0, size), release, nil
}

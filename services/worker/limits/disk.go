package limits

import (
	"context"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
)

const (
	diskPause = 100 * time.Millisecond
	// maxMeasureAge bounds how long the deletions of others on the same disk can hide a turn's growth.
	maxMeasureAge = 5 * time.Second
	// stopPercent of the limit leaves room for what is written while the files are measured.
	stopPercent = 90
	// reservePercent of a disk is a little more than the kubelet keeps free by default, by evicting pods.
	reservePercent = 12
)

// diskCheck measures the files only when the disk's free space has shrunk enough for them to be over the limit, since
// that reads every folder.
type diskCheck struct {
	config Config
	space  func() disk.Space
	// room is how much can still be written before the next measure, and free what the disk had free at the last check.
	room, free int64
	// due is when to measure in any case.
	due time.Time
}

func spaceAt(dir string) func() disk.Space { return func() disk.Space { return disk.SpaceAt(dir) } }

func (d *diskCheck) check(ctx context.Context, watches []*Watch) time.Duration {
	space := d.space()
	free := int64(space.Free)
	began := time.Now()
	d.room -= max(d.free-free, 0) // What is freed may be another's.
	d.free = free
	if d.room > 0 && began.Before(d.due) {
		return diskPause
	}
	total, byTurn := measure(ctx, d.config.DataDir, watches)
	took := time.Since(began)
	d.due = time.Now().Add(max(maxMeasureAge, 20*took))
	culprit, bytes := largest(watches, func(w *Watch) int64 { return byTurn[w] })

	limit := d.config.MaxDataBytes
	roomInLimit := limit*stopPercent/100 - total
	reserve := int64(space.Total) * reservePercent / 100
	roomOnDisk := free - reserve
	switch {
	case roomInLimit <= 0 && bytes >= limit/minShare:
		culprit.stop(d.limitError(bytes), true)
	case roomOnDisk <= 0 && bytes >= min(limit/minShare, reserve/2) && bytes >= free:
		culprit.stop(fullDiskError(bytes), true)
	}
	// Once there is no room, the next measure comes when a turn could have become the one to blame.
	d.room = max(min(roomInLimit, roomOnDisk), limit/100)
	return max(diskPause, took/4)
}

func (d *diskCheck) limitError(bytes int64) *job.Error {
	value := "SHIM_MAX_DATA_MB"
	if d.config.ChartValues != "" {
		value = d.config.ChartValues + ".diskGi"
	}
	return job.Errorf(job.LimitExceeded, "the turn was stopped, since with its %s of files the worker had nearly reached the disk limit "+
		"of %s. The conversation can go on: have the agent write less, or raise %s",
		mebibytes(bytes), mebibytes(d.config.MaxDataBytes), value)
}

func fullDiskError(bytes int64) *job.Error {
	return job.Errorf(job.LimitExceeded, "the turn was stopped, since its %s of files had nearly filled the disk that the worker runs on. "+
		"The conversation can go on: have the agent write less, or use a larger disk", mebibytes(bytes))
}

// measure returns the bytes on disk in the data folder and the turns' folders, in all and for each turn.
func measure(ctx context.Context, dataDir string, watches []*Watch) (total int64, byTurn map[*Watch]int64) {
	byTurn = map[*Watch]int64{}
	counter := counter{linked: map[uint64]bool{}}
	for _, w := range watches {
		for _, folder := range w.turn.Folders {
			byTurn[w] += counter.count(ctx, folder)
		}
		total += byTurn[w]
	}
	return total + counter.count(ctx, config.RealPath(dataDir)), byTurn
}

// counter counts each folder, and each file that has several names, only once.
type counter struct {
	counted []string
	linked  map[uint64]bool
}

// count follows no link, and skips what cannot be read.
func (c *counter) count(ctx context.Context, top string) (bytes int64) {
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if entry.IsDir() && slices.Contains(c.counted, path) {
			return fs.SkipDir
		}
		if info, err := entry.Info(); err == nil && c.isNew(info) {
			bytes += disk.Blocks(info)
		}
		return ctx.Err()
	})
	c.counted = append(c.counted, top)
	return bytes
}

func (c *counter) isNew(info fs.FileInfo) bool {
	if !disk.HasHardLinks(info) {
		return true
	}
	inode, _ := disk.Identity(info)
	seen := c.linked[inode]
	c.linked[inode] = true
	return !seen
}

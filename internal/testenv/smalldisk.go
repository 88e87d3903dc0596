package testenv

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// SmallDisk is a file system that a test can fill. It is mounted in a namespace of its own,
// so the host's mounts do not change, and it is reached through /proc/PID/root.
type SmallDisk struct {
	t   T
	Dir string
}

// NewSmallDisk makes an empty disk of that many MiB, which is removed when the test ends.
func NewSmallDisk(t T, sizeMB int) SmallDisk {
	t.Helper()
	mountPoint := Dir(t)
	script := fmt.Sprintf(`mount -t tmpfs -o size=%dm tmpfs "$0" && echo mounted && exec sleep infinity`, sizeMB)
	// The mount lasts as long as this process does.
	namespace := Start(t, Server{
		Path: "unshare",
		Args: []string{"--map-root-user", "--mount", "sh", "-c", script, mountPoint},
		Env:  []string{"PATH=/usr/bin:/bin"},
	})
	Eventually(t, 30*time.Second, "the small disk is mounted", func() bool { return strings.Contains(namespace.Log(), "mounted") })
	return SmallDiskAt(t, fmt.Sprintf("/proc/%d/root%s", namespace.PID(), mountPoint))
}

// SmallDiskAt returns a SmallDisk for a file system that the test has mounted itself.
func SmallDiskAt(t T, dir string) SmallDisk { return SmallDisk{t: t, Dir: dir} }

func (d SmallDisk) filler() string { return filepath.Join(d.Dir, "filler") }

// Fill uses up all the free space, as another program might.
func (d SmallDisk) Fill() {
	d.t.Helper()
	file, err := os.OpenFile(d.filler(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	Must(d.t, err)
	defer file.Close()
	chunk := make([]byte, 1<<20)
	for err == nil {
		_, err = file.Write(chunk)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatalf("filling the disk gave %v", err)
	}
}

// Free releases the space that Fill used.
func (d SmallDisk) Free() {
	d.t.Helper()
	Must(d.t, os.Remove(d.filler()))
}

package setup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
)

// sealFile describes a seal. It is written last, so a folder without it is one that a crash has left.
const sealFile = "seal.json"

// seal is a folder with a copy of one run's output.
type seal struct {
	Recipe string `json:"recipe"`
	// Inputs is the digest of what the output depends on.
	Inputs string `json:"inputs"`
	Output Output `json:"output"`
	// Portable says that a copy of the output works in any directory. Otherwise the seal holds only package caches.
	Portable bool      `json:"portable"`
	Made     time.Time `json:"made"`
	// Boot identifies the time that the machine has been up. A seal is not synced to disk, so a power cut may damage it.
	Boot string `json:"boot"`

	path string
	// readers is guarded by the cache's mutex.
	readers int
}

func (s *seal) work() string { return filepath.Join(s.path, "work") }

func (s *seal) home() string { return filepath.Join(s.path, "home") }

func (s *seal) output() Output {
	output := s.Output
	output.sealed = s.path
	return output
}

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // Set-up commands run only on Linux.
	return string(id)
}

func readSeal(dir string) (*seal, error) {
	encoded, err := os.ReadFile(filepath.Join(dir, sealFile))
	if err != nil {
		return nil, err
	}
	s := &seal{path: dir}
	return s, json.Unmarshal(encoded, s)
}

// seal copies a target's output into a new seal. It returns the seal's path if that is portable.
func (c *Cache) seal(ctx context.Context, target Target, output Output, inputs string) (string, error) {
	survey, err := surveyOutput(ctx, target, output)
	if err != nil {
		return "", err
	}
	space := disk.SpaceAt(target.Work)
	if survey.bytes > c.maxBytes || space.Total > 0 && uint64(survey.bytes) > space.Free/2 {
		// The package caches may have grown with each seal, so the next run starts without them.
		c.prune(target.Recipe, 0)
		return "", fmt.Errorf("its %d MiB are more than half of SHIM_DISK_MB, or of the disk's free space", survey.bytes>>20)
	}
	s := &seal{
		Recipe:   target.Recipe,
		Inputs:   inputs,
		Output:   output,
		Portable: survey.portable,
		Made:     time.Now(),
		Boot:     bootID(),
		path:     filepath.Join(c.dir, job.NewToken()),
	}
	if err := s.write(ctx, target, survey.leaveOut); err != nil {
		return "", errors.Join(err, disk.RemoveAll(s.path))
	}
	c.add(s)
	if !s.Portable {
		return "", nil
	}
	return s.path, nil
}

// write fills the seal's folder. leaveOut are paths in HOME.
func (s *seal) write(ctx context.Context, target Target, leaveOut []string) error {
	err := errors.Join(os.MkdirAll(s.work(), 0o700), os.MkdirAll(s.home(), 0o700))
	switch {
	case err != nil:
	case s.Portable:
		changed := slices.Concat(s.Output.Created, s.Output.Edited)
		err = errors.Join(copyPaths(ctx, target.Work, s.work(), changed), copyPaths(ctx, target.Home, s.home(), []string{"."}))
	default:
		err = copyCaches(ctx, target.Home, s.home())
	}
	if err != nil {
		return err
	}
	if err := inRoot(s.home(), func(home *os.Root) error { return removeAll(home, leaveOut) }); err != nil {
		return err
	}
	encoded, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(s.path, sealFile), encoded, 0o600)
}

// copyTo does to a checkout and a HOME what the command did. It does not copy again what the command created and is there.
func (s *seal) copyTo(ctx context.Context, work, home string) error {
	missing := slices.Clone(s.Output.Edited)
	err := inRoot(work, func(root *os.Root) error {
		if err := removeAll(root, s.Output.Deleted); err != nil {
			return err
		}
		missing = append(missing, absentFrom(root, s.Output.Created)...)
		return nil
	})
	if err != nil {
		return err
	}
	return errors.Join(copyPaths(ctx, s.work(), work, missing), copyPaths(ctx, s.home(), home, []string{"."}))
}

// Package workspace manages a worker's disk: a folder for each context, and the rules for using
// a folder of the user's instead.
package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

// Seat is one worker's share of the data folder. It outlasts the process, and so does its ID,
// which is how a context that needs this disk finds its worker again after a restart.
type Seat struct {
	ID string
	// Created is when the ID was drawn.
	Created time.Time
	dir     string
	lock    *flock.Flock
}

// TakeSeat takes the first of an agent's seats under dir that no running worker has.
func TakeSeat(dir, agent string) (*Seat, error) {
	for number := 1; ; number++ {
		seat := &Seat{dir: filepath.Join(dir, agent+"-"+strconv.Itoa(number))}
		if err := os.MkdirAll(seat.dir, 0o700); err != nil {
			return nil, fmt.Errorf("%w: set SHIM_DATA_DIR to a folder that you can write", err)
		}
		seat.dir = config.RealPath(seat.dir)
		seat.lock = flock.New(filepath.Join(seat.dir, "lock"))
		taken, err := seat.lock.TryLock()
		if err != nil {
			return nil, err
		}
		if taken {
			return seat, seat.identify()
		}
	}
}

func (s *Seat) identify() error {
	file := filepath.Join(s.dir, "id")
	stored, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.ID = string(stored)
	if !isToken(s.ID) {
		s.ID = job.NewToken()
		if err := os.WriteFile(file, []byte(s.ID), 0o600); err != nil {
			return err
		}
	}
	info, err := os.Stat(file)
	if err != nil {
		return err
	}
	s.Created = info.ModTime()
	return nil
}

// SharesDiskWith reports whether the seat with that ID is in the same data folder, and so on the same host.
func (s *Seat) SharesDiskWith(id string) bool {
	parent := filepath.Dir(s.dir)
	seats, _ := os.ReadDir(parent) // what cannot be read is not known to be shared
	return slices.ContainsFunc(seats, func(seat fs.DirEntry) bool {
		stored, err := os.ReadFile(filepath.Join(parent, seat.Name(), "id"))
		return err == nil && string(stored) == id
	})
}

// Repos is where the worker keeps its copies of repositories.
func (s *Seat) Repos() string { return filepath.Join(s.dir, "repos") }

// Leave frees the seat for the next worker.
func (s *Seat) Leave() error { return s.lock.Unlock() }

// Folder returns the folder with that name, which need not exist.
func (s *Seat) Folder(name string) (Folder, error) {
	if !isToken(name) {
		return Folder{}, fmt.Errorf("%q is not the name of a context's folder", name)
	}
	return Folder{Name: name, Path: filepath.Join(s.dir, name)}, nil
}

// NewFolder names a folder that no context has.
func (s *Seat) NewFolder() Folder {
	name := job.NewToken()
	return Folder{Name: name, Path: filepath.Join(s.dir, name)}
}

// Folders lists the folders that exist.
func (s *Seat) Folders() ([]Folder, error) {
	entries, err := os.ReadDir(s.dir)
	var folders []Folder
	for _, entry := range entries {
		if folder, err := s.Folder(entry.Name()); err == nil {
			folders = append(folders, folder)
		}
	}
	return folders, err
}

func isToken(name string) bool {
	return len(name) == 24 && strings.Trim(name, "0123456789abcdef") == ""
}

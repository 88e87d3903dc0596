package workspace

import (
	"context"
	"io/fs"
	"path/filepath"
	"strings"
)

// usage is what a folder takes on disk.
type usage struct {
	own int64
	// packs are git's packs and their indexes outside of workspaces. They are hard links, shared among the mirror and the
	// directories' history, and are named by the hash of their content.
	packs map[pack]bool
}

type pack struct {
	name string
	size int64
}

// Usage returns how many bytes deleting the directory would free, without the history that it shares.
func (d Dir) Usage(ctx context.Context) int64 {
	bytes := measureUsage(ctx, d.Path).own
	if d.pod != nil && d.pod.Sandbox.IsResident(d.Path) {
		bytes += measureUsage(ctx, d.Work()).own + measureUsage(ctx, d.Home()).own
	}
	return bytes
}

// measureUsage skips what cannot be read, and stops when ctx ends.
func measureUsage(ctx context.Context, dir string) usage {
	u := usage{packs: map[pack]bool{}}
	// An agent's own files are never shared, whatever it calls them.
	isAgents := func(path string) bool {
		top, _, _ := strings.Cut(strings.TrimPrefix(path, dir+string(filepath.Separator)), string(filepath.Separator))
		return top == "work" || top == "home"
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		info, err := entry.Info()
		switch {
		case err != nil:
		case strings.HasPrefix(entry.Name(), "pack-") && !isAgents(path):
			u.packs[pack{name: entry.Name(), size: info.Size()}] = true
		default:
			u.own += info.Size()
		}
		return ctx.Err()
	})
	return u
}

// sum is the usage of several folders, in which each pack counts once.
type sum struct {
	bytes int64
	links map[pack]int
}

func (s *sum) add(u usage) {
	if s.links == nil {
		s.links = map[pack]int{}
	}
	s.bytes += u.own
	for p := range u.packs {
		s.links[p]++
		if s.links[p] == 1 {
			s.bytes += p.size
		}
	}
}

func (s *sum) subtract(u usage) {
	s.bytes -= u.own
	for p := range u.packs {
		s.links[p]--
		if s.links[p] == 0 {
			s.bytes -= p.size
		}
	}
}

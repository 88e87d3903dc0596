package snapshot

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
)

// Layers is a stored tree: a chain of changes on top of any number of bases.
type Layers struct {
	// Bases must keep their order for as long as the chain lasts, since its packs refer to them by position.
	Bases []job.Mount
	Chain job.Chain
}

func (l Layers) hasBasesOf(other Layers) bool {
	return slices.EqualFunc(l.Bases, other.Bases, func(a, b job.Mount) bool {
		return a.Path == b.Path && haveSameHead(a.Base.Files, b.Base.Files)
	})
}

// mayBeInBase tells from a path alone whether a base can have it.
func (l Layers) mayBeInBase(path string) bool {
	return belongsInBase(path) && slices.ContainsFunc(l.Bases, func(mount job.Mount) bool {
		return isWithin(path, mount.Path) || isWithin(mount.Path, path)
	})
}

func haveSameHead(a, b job.Chain) bool {
	if a.Head == nil || b.Head == nil {
		return a.Head == b.Head
	}
	return a.Head.Equal(*b.Head)
}

// packSet finds the packs of a stored tree. It reads a chain only once a pack of it is needed. It is safe for concurrent use.
type packSet struct {
	cache  *cache
	layers Layers

	mu sync.Mutex
	// chains holds the chains that have been read, by the base of their position.
	chains map[int][]*pack
}

func newPackSet(blobs blob.Store, layers Layers) *packSet {
	return &packSet{cache: cacheOf(blobs), layers: layers, chains: map[int][]*pack{}}
}

// chain returns the packs of the base with this number, or of the chain on top for 0.
func (s *packSet) chain(ctx context.Context, base int) ([]*pack, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if packs, ok := s.chains[base]; ok {
		return packs, nil
	}
	if base < 0 || base > len(s.layers.Bases) {
		return nil, fmt.Errorf("%w: a pack refers to base %d, and there are %d", blob.ErrDamaged, base, len(s.layers.Bases))
	}
	chain := s.layers.Chain
	if base > 0 {
		chain = s.layers.Bases[base-1].Base.Files
	}
	packs, err := s.cache.chain(ctx, chain)
	if err != nil {
		return nil, err
	}
	s.chains[base] = packs
	return packs, nil
}

func (s *packSet) at(ctx context.Context, at position) (*pack, error) {
	packs, err := s.chain(ctx, at.base)
	if err != nil {
		return nil, err
	}
	if at.pack < 1 || at.pack > len(packs) {
		return nil, fmt.Errorf("%w: a pack refers to pack %d, and there are %d", blob.ErrDamaged, at.pack, len(packs))
	}
	return packs[at.pack-1], nil
}

// viewBases returns the tree as it is without the chain on top.
func (s *packSet) viewBases(ctx context.Context) (*view, error) {
	v := &view{pages: newContentReader(ctx, s), layers: []layer{{pack: mountFolders(s.layers.Bases)}}}
	for i, mount := range s.layers.Bases {
		if err := v.add(ctx, i+1, mount.Path); err != nil {
			return nil, err
		}
	}
	return v, nil
}

// viewAll returns the whole tree.
func (s *packSet) viewAll(ctx context.Context) (*view, error) {
	v, err := s.viewBases(ctx)
	if err != nil {
		return nil, err
	}
	return v, v.add(ctx, 0, "")
}

// readManifest returns what the chain on top has, without reading any base.
func (s *packSet) readManifest(ctx context.Context) (manifest, error) {
	v := &view{pages: newContentReader(ctx, s)}
	if err := v.add(ctx, 0, ""); err != nil {
		return nil, err
	}
	own := manifest{}
	for _, l := range v.layers {
		for number := range l.pageCount() {
			entries, err := v.entries(l, number)
			if err != nil {
				return nil, err
			}
			own.apply(entries, l.at.pack)
		}
	}
	return own, nil
}

// readAll returns the manifest of the chain on top, and all the files of the tree.
func (s *packSet) readAll(ctx context.Context) (own, all manifest, err error) {
	if own, err = s.readManifest(ctx); err != nil {
		return nil, nil, err
	}
	bases, err := s.viewBases(ctx)
	if err != nil {
		return nil, nil, err
	}
	all = maps.Clone(own)
	err = bases.each(func(file *File) error {
		if _, isHidden := own[file.Path]; !isHidden {
			all[file.Path] = file
		}
		return nil
	})
	maps.DeleteFunc(all, func(_ string, file *File) bool { return file == nil })
	return own, all, err
}

// findAll returns the files at some paths, and nil for those that have none. It reads the bases only if it has to.
func (s *packSet) findAll(ctx context.Context, own manifest, paths []string) (manifest, error) {
	viewBases := sync.OnceValues(func() (*view, error) { return s.viewBases(ctx) })
	found := manifest{}
	for _, path := range paths {
		file, isOwn := own[path]
		found[path] = file
		if isOwn || !s.layers.mayBeInBase(path) {
			continue
		}
		bases, err := viewBases()
		if err != nil {
			return nil, err
		}
		if found[path], err = bases.find(path); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// mountFolders returns a pack with the folders that the bases are mounted at, and those above them, which no base holds.
func mountFolders(bases []job.Mount) *pack {
	folders := map[string]bool{}
	for _, mount := range bases {
		for folder := mount.Path; folder != ""; folder = folderOf(folder) {
			folders[folder] = true
		}
	}
	implied := &pack{}
	for _, folder := range sortedPaths(folders) {
		implied.Entries = append(implied.Entries, entry{Path: folder, Mode: fs.ModeDir | 0o755})
	}
	return implied
}

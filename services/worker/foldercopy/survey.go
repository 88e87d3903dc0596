package foldercopy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/parallel"
)

const (
	// maxFiles bounds what git would track, and again the installed packages. maxIgnoredFiles bounds the other ignored files.
	maxFiles        = 1_000_000
	maxIgnoredFiles = 100_000
	// packagesFactor gives installed packages the most room, since no test runs without them.
	packagesFactor = 8
	// maxRepositories bounds the repositories in the folder, submodules too.
	maxRepositories = 1000

	gitName = ".git"
	// venvFile marks a Python virtual environment.
	venvFile = "pyvenv.cfg"
)

// buildMarks are in the build folders of CMake and Meson, which name the sources by their absolute paths.
var buildMarks = []string{"CMakeCache.txt", "meson-private"}

var errOverBudget = errors.New("over the budget")

// entry is a file, a link or a folder that is to be copied.
type entry struct {
	name string
	mode fs.FileMode
	// isIgnored says that git ignores the entry, or a folder above it.
	isIgnored bool
	// isLeftOut is set if it turns out not to fit.
	isLeftOut bool
	children  []*entry
}

// budget counts what a part of the folder holds. It is safe for concurrent use.
type budget struct {
	maxBytes, maxFiles int64
	bytes, files       atomic.Int64
}

func (b *budget) take(bytes, files int64) error {
	isOver := b.bytes.Add(bytes) > b.maxBytes
	if b.files.Add(files) > b.maxFiles || isOver {
		return errOverBudget
	}
	return nil
}

// ignoredPath is a topmost ignored path, which is copied whole or not at all.
type ignoredPath struct {
	path       string
	entry      *entry
	isPackages bool
	size       *budget
}

// repository is a folder that has a .git.
type repository struct {
	dir string
	// isIgnored says that it lies in an ignored path, as one that a package manager has cloned does.
	isIgnored bool
}

// survey is what a folder holds, as far as it is to be copied.
type survey struct {
	top          *entry
	repositories []repository
	bytes        int64
	found        Result
}

func (s *survey) result(unreadable []string) Result {
	result := s.found
	result.Unreadable = append(result.Unreadable, unreadable...)
	for _, paths := range [][]string{result.Ignored, result.TooLarge, result.Unreadable, result.Builds} {
		slices.Sort(paths)
	}
	return result
}

// surveyor lists a folder.
type surveyor struct {
	source Source
	limits Limits
	pool   parallel.Pool

	// mu guards the rest, and the calls of source.Ignored.
	mu sync.Mutex
	survey
	ignored []ignoredPath
}

// rules are what holds for a folder and all below it, unless a repository or an ignored path there has its own.
type rules struct {
	// ignored has the topmost ignored paths of the repository, from the top of the copy. It is nil inside one of them.
	ignored map[string]bool
	size    *budget
}

// takeSurvey fails if the files that git would track do not fit. For a refill, they need not.
func takeSurvey(ctx context.Context, source Source, root *os.Root, limits Limits, isRefill bool) (*survey, error) {
	s := &surveyor{source: source, limits: limits, pool: parallel.NewPool()}
	s.top = &entry{mode: fs.ModeDir}
	tracked := &budget{maxBytes: limits.Bytes, maxFiles: maxFiles}
	if isRefill {
		tracked.maxBytes *= packagesFactor
	}
	ignored, err := s.listIgnored(ctx, ".")
	if err != nil {
		return nil, err
	}
	err = s.listFolder(ctx, root, ".", s.top, rules{ignored: ignored, size: tracked})
	if errors.Is(err, errOverBudget) {
		return nil, fmt.Errorf("the files that git does not ignore hold more than %d MiB (SHIM_MAX_WORKSPACE_MB) or number over %d: "+
			"have git ignore the large ones, raise that setting, or set isolate to false", limits.Bytes>>20, maxFiles)
	}
	if err != nil {
		return nil, err
	}
	if !isRefill {
		s.bytes = tracked.bytes.Load()
	}
	s.chooseIgnored()
	return &s.survey, nil
}

func (s *surveyor) listIgnored(ctx context.Context, dir string) (map[string]bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	listed, err := s.source.Ignored(ctx, dir)
	if err != nil {
		return nil, fmt.Errorf("git cannot read %q: %w", dir, err)
	}
	ignored := map[string]bool{}
	for _, name := range listed {
		ignored[path.Join(dir, name)] = true
	}
	for above := path.Clean(s.source.Subfolder); above != "."; above = path.Dir(above) {
		if ignored[above] {
			return nil, fmt.Errorf("its repository ignores %q, so no change there would be in a diff: "+
				"run `git init` in that folder, or set isolate to false", above)
		}
	}
	return ignored, nil
}

// add appends a path to one of the survey's lists.
func (s *surveyor) add(list *[]string, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*list = append(*list, name)
}

// listFolder fills in a folder's entry. dir is that folder, and name is its path.
func (s *surveyor) listFolder(ctx context.Context, dir *os.Root, name string, folder *entry, r rules) error {
	names, err := disk.ReadNames(dir)
	if err != nil {
		return err
	}
	if folder.isIgnored && slices.ContainsFunc(buildMarks, func(mark string) bool { return slices.Contains(names, mark) }) {
		folder.isLeftOut = true
		s.add(&s.found.Builds, name)
		return nil
	}
	if slices.Contains(names, gitName) && isRepository(dir) {
		if r, err = s.enterRepository(ctx, name, r); err != nil {
			return err
		}
	}
	children := make([]*entry, len(names))
	positions := make([]int, len(names))
	for i := range positions {
		positions[i] = i
	}
	err = parallel.Each(ctx, s.pool, positions, func(i int) (err error) {
		children[i], err = s.listEntry(ctx, dir, path.Join(name, names[i]), r)
		return err
	})
	folder.children = slices.DeleteFunc(children, func(child *entry) bool { return child == nil })
	return err
}

// isRepository is false for an empty .git, which a CLI's sandbox makes while a command runs.
func isRepository(dir *os.Root) bool {
	info, err := dir.Lstat(gitName)
	if err != nil || !info.IsDir() {
		return err == nil
	}
	_, err = dir.Lstat(gitName + "/HEAD")
	return err == nil
}

// enterRepository notes a repository, and returns the rules for its files.
func (s *surveyor) enterRepository(ctx context.Context, dir string, r rules) (_ rules, err error) {
	s.mu.Lock()
	s.repositories = append(s.repositories, repository{dir: dir, isIgnored: r.ignored == nil})
	count := len(s.repositories)
	s.mu.Unlock()
	if count > maxRepositories {
		return rules{}, fmt.Errorf("it holds more than %d repositories: choose a folder inside it", maxRepositories)
	}
	if dir != "." && r.ignored != nil {
		r.ignored, err = s.listIgnored(ctx, dir)
	}
	return r, err
}

// listEntry returns nil for what is not to be copied.
func (s *surveyor) listEntry(ctx context.Context, dir *os.Root, name string, r rules) (*entry, error) {
	base := path.Base(name)
	info, err := dir.Lstat(base)
	switch {
	case isGone(err), base == gitName:
		return nil, nil
	case errors.Is(err, fs.ErrPermission), err == nil && !s.source.Rights.MayRead(info):
		s.add(&s.found.Unreadable, name)
		return nil, nil
	case err != nil:
		return nil, err
	case info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0, s.isOwnData(name):
		return nil, nil // Sockets, pipes and devices hold no data.
	case r.ignored[name] && base == "__pycache__":
		return nil, nil // pytest's tracebacks would lead the agent to the original's files.
	}
	e := &entry{name: base, mode: info.Mode(), isIgnored: r.ignored == nil || r.ignored[name]}
	if !r.ignored[name] {
		return e, s.measure(ctx, dir, name, info, e, r)
	}
	found := ignoredPath{path: name, entry: e, isPackages: info.IsDir() && s.holdsPackages(dir, base)}
	found.size = s.newBudget(found.isPackages)
	// A huge folder is given up early, and chooseIgnored then finds that it does not fit.
	if err := s.measure(ctx, dir, name, info, e, rules{size: found.size}); err != nil && !errors.Is(err, errOverBudget) {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ignored = append(s.ignored, found)
	return e, nil
}

// measure counts an entry, and lists it if it is a folder.
func (s *surveyor) measure(ctx context.Context, dir *os.Root, name string, info fs.FileInfo, e *entry, r rules) error {
	if !info.IsDir() {
		return r.size.take(disk.Allocated(info), 1)
	}
	if err := r.size.take(0, 1); err != nil {
		return err
	}
	inner, err := dir.OpenRoot(e.name)
	if isGone(err) || errors.Is(err, fs.ErrPermission) {
		e.isLeftOut = true
		if !isGone(err) {
			s.add(&s.found.Unreadable, name)
		}
		return nil
	}
	if err != nil {
		return err
	}
	defer inner.Close()
	return s.listFolder(ctx, inner, name, e, r)
}

func (s *surveyor) isOwnData(name string) bool {
	return slices.ContainsFunc(s.source.Skip, func(skipped string) bool {
		return strings.HasSuffix(skipped, path.Base(name)) && skipped == filepath.Join(s.source.Top, name)
	})
}

func (s *surveyor) holdsPackages(dir *os.Root, name string) bool {
	_, err := dir.Lstat(path.Join(name, venvFile))
	return err == nil || slices.Contains(s.limits.Packages, name)
}

func (s *surveyor) newBudget(forPackages bool) *budget {
	if forPackages {
		return &budget{maxBytes: packagesFactor * s.limits.Bytes, maxFiles: maxFiles}
	}
	return &budget{maxBytes: s.limits.Bytes, maxFiles: maxIgnoredFiles}
}

// chooseIgnored takes the ignored paths from the smallest up, so that a huge build folder cannot cost a file such as .env.
func (s *surveyor) chooseIgnored() {
	slices.SortFunc(s.ignored, func(a, b ignoredPath) int {
		return cmp.Or(cmp.Compare(a.size.bytes.Load(), b.size.bytes.Load()), strings.Compare(a.path, b.path))
	})
	room := map[bool]*budget{true: s.newBudget(true), false: s.newBudget(false)}
	for _, found := range s.ignored {
		if found.entry.isLeftOut {
			continue
		}
		bytes := found.size.bytes.Load()
		files := found.size.files.Load()
		if room[found.isPackages].take(bytes, files) != nil {
			_ = room[found.isPackages].take(-bytes, -files) // This gives the room back.
			found.entry.isLeftOut = true
			s.found.TooLarge = append(s.found.TooLarge, found.path)
			continue
		}
		s.bytes += bytes
		s.found.Ignored = append(s.found.Ignored, found.path)
	}
}

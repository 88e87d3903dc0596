package pack

import (
	"bytes"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
	gitindex "github.com/go-git/go-git/v5/plumbing/format/index"
)

const maxGitFileBytes = 256 << 20

// gitRules say what git would track and ignore in a tree. They read its files, and never run git,
// which would run what an agent has put in its config.
type gitRules struct {
	root *os.Root
	// patterns holds each folder's, after those of the folders above it.
	patterns map[string][]gitignore.Pattern
	indexes  map[string]*trackedPaths
}

type trackedPaths struct {
	// prefix is the repository's own path, with a slash. The sorted paths are relative to that.
	prefix     string
	paths      []string
	unreadable bool
}

func newGitRules(root *os.Root) *gitRules {
	return &gitRules{root: root, patterns: map[string][]gitignore.Pattern{}, indexes: map[string]*trackedPaths{}}
}

// read returns nothing for a file that is missing.
func (g *gitRules) read(at string) (content []byte) {
	_ = readFile(g.root, at, 0o400, func(file *os.File) (err error) {
		if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
			return err
		}
		content, err = io.ReadAll(io.LimitReader(file, maxGitFileBytes))
		return err
	})
	return content
}

func (g *gitRules) ignores(at string) bool {
	return gitignore.NewMatcher(g.patternsIn(path.Dir(at))).Match(strings.Split(at, "/"), false) && !g.tracks(at)
}

func (g *gitRules) patternsIn(dir string) []gitignore.Pattern {
	patterns, known := g.patterns[dir]
	if known {
		return patterns
	}
	var domain []string
	if dir != "." {
		patterns, domain = slices.Clip(g.patternsIn(path.Dir(dir))), strings.Split(dir, "/")
	}
	for _, name := range []string{".git/info/exclude", ".gitignore"} {
		for line := range strings.Lines(strings.TrimPrefix(string(g.read(path.Join(dir, name))), "\ufeff")) {
			if line = strings.TrimRight(line, "\r\n"); strings.TrimSpace(line) != "" && line[0] != '#' {
				patterns = append(patterns, gitignore.ParsePattern(line, domain))
			}
		}
	}
	g.patterns[dir] = patterns
	return patterns
}

// tracks reports whether git tracks a file, or anything in a folder whose path ends in a slash.
// In doubt it says yes, since that keeps the file.
func (g *gitRules) tracks(at string) bool {
	name, isDir := strings.CutSuffix(at, "/")
	index := g.indexOf(path.Dir(name))
	at = at[len(index.prefix):]
	i, found := slices.BinarySearch(index.paths, at)
	return found || index.unreadable || isDir && i < len(index.paths) && strings.HasPrefix(index.paths[i], at)
}

// indexOf returns what the nearest repository at or above a folder tracks.
func (g *gitRules) indexOf(dir string) *trackedPaths {
	if g.indexes[dir] != nil {
		return g.indexes[dir]
	}
	tracked := &trackedPaths{prefix: strings.TrimPrefix(dir+"/", "./")}
	switch info, err := g.root.Lstat(path.Join(dir, ".git")); {
	case err != nil && dir != ".":
		tracked = g.indexOf(path.Dir(dir))
	case err != nil:
	case !info.IsDir(): // it points elsewhere
		tracked.unreadable = true
	default:
		if content := g.read(path.Join(dir, ".git/index")); len(content) > 0 {
			var index gitindex.Index
			tracked.unreadable = gitindex.NewDecoder(bytes.NewReader(content)).Decode(&index) != nil
			for _, entry := range index.Entries {
				tracked.paths = append(tracked.paths, entry.Name)
			}
		}
	}
	g.indexes[dir] = tracked
	return tracked
}

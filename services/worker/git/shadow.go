package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// What git has not seen yet is copied into our objects, so there are limits to it.
const (
	maxUnseenFiles = 50_000
	maxUnseenBytes = 512 << 20
)

// Shadow looks at a work tree through an index and objects of our own, so that it writes nothing
// there, and uses none of its config.
type Shadow struct {
	git runner
	// gitDir is the work tree's own, or empty. Only scope, relative to top, is looked at.
	gitDir, top, scope string
	// tree is what our index holds, or empty.
	tree string
}

// NewShadow starts from the work tree's own index. Outside git, it starts from nothing.
func NewShadow(settings *config.Settings, where Where) (*Shadow, error) {
	top, err := where.FindTop()
	s := &Shadow{top: cmp.Or(top, where.Dir), git: newRunner(settings)}
	s.scope, _ = filepath.Rel(s.top, where.Dir) // both are absolute
	s.git = s.git.in(s.top).with(map[string]string{"GIT_DIR": where.State, "GIT_WORK_TREE": s.top})
	if where.Confine {
		s.git.confine = &sandbox.Rules{Version: sandbox.Version(settings), Read: append(process.Installation(settings.Env["PATH"], "git"), where.Within), Write: []string{where.State}}
	} else { // for the user's own list of files to ignore
		s.git = s.git.with(agent.Host{Env: settings.Env}.Pick("HOME", "XDG_CONFIG_HOME"))
	}
	files := map[string][]byte{"HEAD": []byte("ref: refs/heads/shadow\n"), "refs/.keep": nil, "objects/info/.keep": nil}
	var indexTime time.Time
	if err == nil {
		indexTime = s.borrow(where, files)
	}
	if runtime.GOOS == "windows" {
		s.git = s.git.with(nil, [2]string{"core.autocrlf", "input"}, [2]string{"core.fileMode", "false"})
	}
	errs := []error{os.RemoveAll(where.State)}
	for name, content := range files {
		file := filepath.Join(where.State, name)
		// git trusts an entry only if its file is older than the index, so the copy must not be newer.
		errs = append(errs, os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, content, 0o600), os.Chtimes(file, time.Time{}, indexTime))
	}
	return s, errors.Join(errs...)
}

// borrow adds what a shadow needs of the repository's own files, and returns the time of its index.
func (s *Shadow) borrow(where Where, files map[string][]byte) (indexTime time.Time) {
	var common string
	s.gitDir, common = where.findGitDirs(s.top)
	files["objects/info/alternates"], files["info/exclude"] = []byte(filepath.ToSlash(filepath.Join(common, "objects"))+"\n"), where.read(common, "info/exclude")
	if regexp.MustCompile(`(?i)objectformat\s*=\s*sha256`).Match(where.read(common, "config")) {
		files["config"] = []byte("[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n")
	}
	if info, err := os.Stat(filepath.Join(s.gitDir, "index")); err == nil {
		files["index"], indexTime = where.read(s.gitDir, "index"), info.ModTime()
	}
	return indexTime
}

// Snapshot returns the name of a tree that holds the files as they are now. It avoids `git add`,
// which runs git inside each nested repository, with that one's config.
func (s *Shadow) Snapshot(ctx context.Context) (string, error) {
	listed, err := s.git.run(ctx, "ls-files", "-z", "--modified", "--others", "--exclude-standard", "--", s.scope)
	paths := slices.DeleteFunc(fields(listed), func(path string) bool { return strings.HasSuffix(path, "/") })
	if err != nil || len(paths) == 0 && s.tree != "" {
		return s.tree, err
	}
	var size int64
	for _, path := range paths {
		if info, err := os.Lstat(filepath.Join(s.top, path)); err == nil {
			size += info.Size()
		}
	}
	if len(paths) > maxUnseenFiles || size > maxUnseenBytes {
		return "", fmt.Errorf("more than %d files or %d MiB are neither committed nor ignored", maxUnseenFiles, maxUnseenBytes>>20)
	}
	if s.tree = ""; len(paths) > 0 {
		_, err = s.git.with(nil, [2]string{"core.compression", "1"}).pipe(ctx, strings.Join(paths, "\x00"), "update-index", "-z", "--add", "--remove", "--replace", "--stdin")
	}
	if err == nil {
		s.tree, err = s.git.run(ctx, "write-tree", "--missing-ok")
	}
	return s.tree, err
}

// Ask runs a command that only reads refs and commits in the repository itself.
func (s *Shadow) Ask(ctx context.Context, args ...string) (string, error) {
	if s.gitDir == "" {
		return "", ErrNoRepository
	}
	return s.git.with(map[string]string{"GIT_DIR": s.gitDir, "GIT_ALLOW_PROTOCOL": "none"}).run(ctx, args...)
}

package git

import (
	"context"
	"errors"
	"os"
	"strings"
)

// IgnoreUntracked adds all that is now untracked and not ignored to the repository's own list of files to
// ignore, and returns those paths. It is for the output of a set-up command, which is nobody's work.
func (l *Look) IgnoreUntracked(ctx context.Context) ([]string, error) {
	s := l.shadow
	w, err := s.worktreeAt(s.top)
	if err != nil {
		return nil, err
	}
	if err := w.prepare(ctx); err != nil {
		return nil, err
	}
	listed, err := w.git.withIndex(w.seed()).run(ctx, "ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory")
	paths := fields(listed)
	if err != nil || len(paths) == 0 {
		return nil, err
	}
	var patterns strings.Builder
	patterns.WriteString("\n# Made by the set-up command\n")
	for _, path := range paths {
		patterns.WriteString("/" + escapePattern(path) + "\n")
	}
	root, err := os.OpenRoot(s.top)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	const file = ".git/info/exclude"
	// The file is made anew, since the command may have left a pipe or a link there.
	rules := append(s.where.read(s.top, file), patterns.String()...)
	return paths, errors.Join(root.MkdirAll(".git/info", 0o755), root.RemoveAll(file), root.WriteFile(file, rules, 0o644))
}

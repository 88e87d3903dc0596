package shadow

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"

	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

// orEmpty returns git's name for the empty tree in place of no name.
func (s *Shadow) orEmpty(tree string) string {
	switch {
	case tree != "":
		return tree
	case s.sha256:
		return "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321"
	}
	return "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
}

// IsEmpty reports whether a tree has no files.
func (s *Shadow) IsEmpty(tree string) bool { return s.orEmpty(tree) == s.orEmpty("") }

// Compare returns the paths that differ between two trees or commits, without patches. From nothing, all is new.
func (s *Shadow) Compare(ctx context.Context, from, to string) ([]diff.File, error) {
	return s.compare(ctx, from, to, s.scope)
}

func (s *Shadow) compare(ctx context.Context, from, to, scope string) (files []diff.File, err error) {
	if s.orEmpty(from) == s.orEmpty(to) {
		return nil, nil
	}
	listed, err := s.git.Run(ctx, s.diffTree(from, to, []string{scope})...)
	for _, change := range gitcmd.ParseRaw(listed) {
		files = append(files, change.File)
	}
	return files, err
}

// diffTree is the command that lists the changes at or below the paths. Without renames, each file's patch stands alone.
func (s *Shadow) diffTree(from, to string, paths []string, options ...string) []string {
	command := append([]string{"diff-tree", "-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none"}, options...)
	command = append(command, s.orEmpty(from), s.orEmpty(to), "--")
	for _, name := range paths {
		command = append(command, filepath.ToSlash(name))
	}
	return command
}

// parseStaged reads what `ls-files -z --stage` prints.
func parseStaged(listed string) map[string]diff.Version {
	entries := map[string]diff.Version{}
	for _, entry := range gitcmd.SplitAtNUL(listed) {
		about, path, _ := strings.Cut(entry, "\t")
		var version diff.Version
		if _, err := fmt.Sscanf(about, "%o %s", &version.Mode, &version.ID); err == nil {
			entries[path] = version
		}
	}
	return entries
}

// Overlay returns a tree like the given one, but with these entries. A zero version removes its path.
func (s *Shadow) Overlay(ctx context.Context, tree string, entries map[string]diff.Version) (string, error) {
	if len(entries) == 0 {
		return tree, nil
	}
	index := s.scratchPath("overlay")
	defer os.Remove(index)
	git := s.git.WithIndex(index)
	if tree != "" {
		if _, err := git.Run(ctx, "read-tree", tree); err != nil {
			return "", err
		}
	}
	if err := s.putEntries(ctx, git, entries); err != nil {
		return "", err
	}
	return git.Run(ctx, "write-tree", "--missing-ok")
}

// putEntries changes an index. Removals go first, so that a file and a folder can take each other's place.
func (s *Shadow) putEntries(ctx context.Context, git gitcmd.Runner, entries map[string]diff.Version) error {
	if len(entries) == 0 {
		return nil
	}
	var removals, additions []string
	for _, path := range slices.Sorted(maps.Keys(entries)) {
		if version := entries[path]; version.Mode == 0 {
			removals = append(removals, fmt.Sprintf("0 %s\t%s", s.orEmpty(""), path))
		} else {
			additions = append(additions, fmt.Sprintf("%o %s\t%s", version.Mode, version.ID, path))
		}
	}
	_, err := git.RunWithInput(ctx, gitcmd.JoinWithNUL(append(removals, additions...)), "update-index", "-z", "--index-info")
	return err
}

// Export returns a git pack with these versions' contents, which Import takes.
func (s *Shadow) Export(ctx context.Context, versions []diff.Version) ([]byte, error) {
	var ids []string
	for _, version := range versions {
		ids = append(ids, version.ID)
	}
	var pack bytes.Buffer
	err := s.git.WritePack(ctx, &pack, ids...)
	return pack.Bytes(), err
}

// Import adds the objects in a git pack.
func (s *Shadow) Import(ctx context.Context, pack []byte) error {
	return s.git.ReadPack(ctx, bytes.NewReader(pack))
}

// ImportContents adds files that are given whole, and returns their versions. Nil stands for an absent one.
func (s *Shadow) ImportContents(ctx context.Context, files map[string]*diff.Content) (map[string]diff.Version, error) {
	versions := map[string]diff.Version{}
	var present []string
	var commands []io.Reader
	for path, file := range files {
		versions[path] = diff.Version{}
		if file != nil {
			present = append(present, path)
			header := fmt.Sprintf("blob\nmark :%d\ndata %d\n", len(present), len(file.Content))
			question := fmt.Sprintf("\nget-mark :%d\n", len(present))
			commands = append(commands, strings.NewReader(header), bytes.NewReader(file.Content), strings.NewReader(question))
		}
	}
	if len(present) == 0 {
		return versions, nil
	}
	var answers strings.Builder
	if err := s.git.Stream(ctx, io.MultiReader(commands...), &answers, "fast-import", "--quiet"); err != nil {
		return nil, err
	}
	ids := strings.Fields(answers.String())
	if len(ids) != len(present) {
		return nil, errors.New("git fast-import did not name each file")
	}
	for i, path := range present {
		versions[path] = diff.Version{Mode: files[path].Mode, ID: ids[i]}
	}
	return versions, nil
}

package foldercopy

import (
	"bytes"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// Package managers write the project's absolute path into what they install. Left as they are, a copy's scripts would run the
// original's interpreter, and an editable install would have the tests import the original's code, and pass.

const (
	// maxScriptBytes bounds a file that is rewritten.
	maxScriptBytes = 4 << 20
	// maxShebangBytes is the longest first line that every kernel takes.
	maxShebangBytes = 127
)

// move is a folder's change of place. Both paths are real.
type move struct{ from, to string }

// linkTarget returns what a link has to say in the new place. One that leads into the folder goes on doing so, wherever that
// is put. One that leads out of it goes on leading to the same file.
func (m move) linkTarget(link, target string) string {
	dir := filepath.Join(m.from, path.Dir(link))
	absolute := filepath.Clean(target)
	if !filepath.IsAbs(target) {
		if filepath.IsLocal(filepath.Join(path.Dir(link), target)) {
			return target
		}
		absolute = filepath.Join(dir, target)
	}
	// The last step is not resolved, since a venv's python is a link that has to be run by its own path.
	for _, candidate := range []string{absolute, filepath.Join(config.RealPath(filepath.Dir(absolute)), filepath.Base(absolute))} {
		if config.Contains(m.from, candidate) {
			relative, _ := filepath.Rel(dir, candidate) // Both are absolute.
			return relative
		}
	}
	if filepath.IsAbs(target) || !agent.Exists(absolute) {
		return target
	}
	return absolute
}

// mayNameItsFolder reports whether a package manager may have written the project's path into a file.
func mayNameItsFolder(name string) bool {
	dir, base := path.Split(name)
	switch path.Base(dir) {
	case "bin", "Scripts", ".bin":
		return true
	case "site-packages": // Editable installs have a path file, a finder or an egg link here.
		return slices.Contains([]string{".pth", ".py", ".egg-link"}, path.Ext(base))
	case "node_modules":
		return base == ".modules.yaml" || strings.HasPrefix(base, ".pnpm-workspace-state")
	}
	return base == venvFile || base == "direct_url.json" && strings.HasSuffix(dir, ".dist-info/")
}

// isUsersOwn reports whether a file that mayNameItsFolder accepts lies in a bin of the project's, and not of an environment's.
func isUsersOwn(root *os.Root, name string) bool {
	dir := path.Dir(name)
	if path.Base(dir) == ".bin" {
		return !slices.Contains(strings.Split(dir, "/"), "node_modules")
	}
	if path.Base(dir) != "bin" && path.Base(dir) != "Scripts" {
		return false
	}
	return !slices.ContainsFunc([]string{venvFile, "conda-meta"}, func(mark string) bool {
		_, err := root.Lstat(path.Join(path.Dir(dir), mark))
		return err == nil
	})
}

func (m move) rewriteAll(root *os.Root, names []string) error {
	for _, name := range names {
		if isUsersOwn(root, name) {
			continue
		}
		if err := m.rewrite(root, name); err != nil {
			return err
		}
	}
	return nil
}

// rewrite gives a file a new time too, so that Python does not take its compiled form for up to date.
func (m move) rewrite(root *os.Root, name string) error {
	info, err := root.Lstat(name)
	if err != nil || info.Size() > maxScriptBytes {
		return err
	}
	content, err := agent.ReadRegular(root, name, maxScriptBytes)
	if err != nil || !bytes.Contains(content, []byte(m.from)) || !diff.IsText(content) {
		return nil // What cannot be read cannot mislead the agent's commands either.
	}
	moved := m.inText(string(content), strings.HasPrefix(path.Base(name), "activate"))
	if err := root.Remove(name); err != nil {
		return err
	}
	return disk.Create(root, name, info.Mode().Perm(), func(file *os.File) error {
		_, err := file.WriteString(moved)
		return err
	})
}

// pathCharacter matches what would make a path the start or the end of another.
var pathCharacter = regexp.MustCompile(`[\pL\pN._+@~-]`)

// inText replaces the old path wherever it stands whole. In a shell script, it adds the quotes that the new one needs.
func (m move) inText(text string, isShell bool) string {
	var moved strings.Builder
	rest := text
	for {
		before, after, found := strings.Cut(rest, m.from)
		moved.WriteString(before)
		if !found {
			break
		}
		done := text[:len(text)-len(after)-len(m.from)]
		switch {
		case pathCharacter.MatchString(lastRune(done)), pathCharacter.MatchString(firstRune(after)):
			moved.WriteString(m.from)
		case isShell && strings.Contains(m.to, " ") && !endsInQuotes(done):
			moved.WriteString(`"` + m.to + `"`)
		default:
			moved.WriteString(m.to)
		}
		rest = after
	}
	return m.mendShebang(moved.String())
}

func firstRune(text string) string {
	_, size := utf8.DecodeRuneInString(text)
	return text[:size]
}

func lastRune(text string) string {
	_, size := utf8.DecodeLastRuneInString(text)
	return text[len(text)-size:]
}

// endsInQuotes reports whether the last line of a script has opened a quote that it has not closed.
func endsInQuotes(script string) bool {
	line := script[strings.LastIndexByte(script, '\n')+1:]
	return strings.Count(line, `"`)%2 == 1 || strings.Count(line, `'`)%2 == 1
}

// mendShebang starts a Python script through the shell, as pip does, if the kernel could not take its interpreter's new path.
func (m move) mendShebang(script string) string {
	line, body, _ := strings.Cut(script, "\n")
	command, isMoved := strings.CutPrefix(line, "#!"+m.to)
	if !isMoved || !strings.Contains(command, "python") || len(line) <= maxShebangBytes && !strings.Contains(m.to, " ") {
		return script
	}
	program, options, _ := strings.Cut(command, " ")
	start := strings.TrimSpace(`"` + m.to + program + `" ` + options)
	return "#!/bin/sh\n'''exec' " + start + " \"$0\" \"$@\"\n' '''\n" + body
}

package process

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
)

// Find searches a PATH, which need not be this process's.
func Find(name, path string) (string, error) {
	if filepath.Base(name) != name {
		file, err := filepath.Abs(name)
		if err != nil {
			return "", err
		}
		return exec.LookPath(file)
	}
	for _, dir := range SearchPath(path) {
		if file, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return file, nil
		}
	}
	return "", fmt.Errorf("no %s on PATH", name)
}

// SearchPath leaves out relative folders, which would let a repository supply programs.
func SearchPath(path string) []string {
	return slices.DeleteFunc(filepath.SplitList(path), func(dir string) bool { return !filepath.IsAbs(dir) })
}

// Installation returns the paths that a program needs of its own, if it is there.
func Installation(path, name string) []string {
	program, err := Find(name, path)
	if err != nil {
		return nil
	}
	program = config.RealPath(program)
	const packages = "/node_modules/"
	if prefix, _, ok := strings.Cut(program, packages); ok {
		return []string{program, prefix + packages}
	}
	dir := filepath.Dir(program)
	paths := []string{program, dir}
	if filepath.Base(dir) == "bin" {
		for _, sibling := range []string{"lib", "libexec", "include", "codex-resources", "codex-path", "codex-package.json"} {
			paths = append(paths, filepath.Join(dir, "..", sibling))
		}
	}
	return paths
}

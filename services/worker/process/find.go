package process

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
)

// Find returns the absolute path of a program. It looks for a bare name on path, which is a PATH
// that need not be this process's.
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

// SearchPath splits a PATH into its folders. It leaves out relative ones, which would let a repository supply programs.
func SearchPath(path string) []string {
	return slices.DeleteFunc(filepath.SplitList(path), func(dir string) bool { return !filepath.IsAbs(dir) })
}

// Installation returns the files and folders that a confined process must be able to read to run a
// program, or nothing if the program is not on path.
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

package setup

import (
	"context"
	"io/fs"
	"os"
	"path"
	"slices"
)

// packageCaches are patterns for the folders in HOME where package managers keep their downloads. A command that runs again
// gets only these, since it may fail or do nothing if it finds what it installed for another directory.
var packageCaches = []string{
	"*[Cc]ache*", ".npm", ".yarn/berry/cache", ".local/share/pnpm/store", ".pnpm-store", ".bun/install/cache",
	"go/pkg/mod", ".cargo/registry", ".cargo/git", ".m2/repository", ".gradle/caches", ".gradle/wrapper", ".ivy2/cache",
	".nuget/packages", ".composer/cache", ".hex/packages",
}

// manifests are patterns for the names of the files in which projects list the packages that they need.
var manifests = []string{
	"package.json", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "pnpm-workspace.yaml", "bun.lockb", "*.lock",
	"requirements*.txt", "pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "environment.yml", "go.mod", "go.sum", "go.work",
	"Cargo.toml", "Gemfile", "composer.json", "pom.xml", "*.gradle", "*.gradle.kts", "*.csproj", "mix.exs", "pubspec.yaml",
}

// IsManifest reports whether a path is that of a package manager's manifest or lock file.
func IsManifest(name string) bool {
	return !inGitDir(name) && slices.ContainsFunc(manifests, func(pattern string) bool {
		matches, _ := path.Match(pattern, path.Base(name)) // The patterns are well formed.
		return matches
	})
}

// copyCaches copies those package caches from one HOME to another that the other lacks.
func copyCaches(ctx context.Context, from, to string) error {
	var caches []string
	err := inRoot(from, func(home *os.Root) error {
		for _, pattern := range packageCaches {
			matches, _ := fs.Glob(home.FS(), pattern) // The patterns are well formed.
			caches = append(caches, matches...)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return inRoot(to, func(home *os.Root) error { return copyPaths(ctx, from, to, absentFrom(home, caches)) })
}

package launcher

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/pkg/schema"
)

// Key holds everything that is fixed when a CLI starts. A process serves only turns whose key equals its own.
type Key struct {
	Launcher   *Launcher
	Permission job.Permission
	// Directory is the user's directory that the CLI works in. It is empty for a private workspace.
	Directory string
	// Depth counts the agents' turns that the caller itself runs inside.
	Depth int
	// Trusted lets the workspace's own hooks, MCP servers and settings run.
	Trusted bool
	// Schema is set only for a CLI that takes the schema of its answers as it starts.
	Schema string
}

// KeyFor returns the key for a request that runs in a user's directory. If directory is empty, the request runs in a
// private workspace, which is a clone of repository unless that is empty too.
func (l *Launcher) KeyFor(request job.Request, directory, repository string) Key {
	if directory != "" {
		repository = fileURL(directory)
	}
	key := Key{
		Launcher:   l,
		Permission: request.Permission,
		Directory:  directory,
		Depth:      request.Client.Depth,
		Trusted:    repo.Under(repository, l.agentConfig().TrustedRepos),
	}
	if l.Agent.SchemaAtStart && request.Schema != "" {
		if compiled, err := schema.Compile(request.Schema); err == nil && compiled.Strict {
			key.Schema = request.Schema
		}
	}
	return key
}

func fileURL(path string) string {
	address := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	return address.String()
}

// fingerprintInputs describes the files that a CLI reads once, as it starts: its program, its login and the instructions.
func (k Key) fingerprintInputs() string {
	l := k.Launcher
	program, _ := l.program() // A program that has gone changes the fingerprint too.
	files := append([]string{program}, l.adapter.Account(l.host).Files...)
	if k.Directory != "" {
		for _, pattern := range l.Agent.Instructions {
			matches, _ := fs.Glob(os.DirFS(k.Directory), pattern)
			for _, match := range matches {
				files = append(files, filepath.Join(k.Directory, match))
			}
		}
	}
	return fingerprintFiles(files)
}

func fingerprintFiles(files []string) string {
	var fingerprint strings.Builder
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			fmt.Fprintln(&fingerprint, file, info.Size(), info.ModTime().UnixNano())
		}
	}
	return fingerprint.String()
}

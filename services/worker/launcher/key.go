package launcher

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/pkg/schema"
	"github.com/agentshim/agentshim/services/worker/agent/guidance"
)

// Key holds everything that is fixed when a CLI starts. A process serves only turns whose key equals its own.
type Key struct {
	Launcher   *Launcher
	Permission job.Permission
	// Directory is the user's directory that the CLI works in. It is empty for a private workspace.
	Directory string
	// Origin is set if the workspace is a copy of a folder of the user's. It is the path that the workspace's top was copied from.
	Origin string
	// Subfolder is where in a private workspace the CLI works, with slashes. It is empty for the top.
	Subfolder string
	// Depth counts the agents' turns that the caller itself runs inside.
	Depth int
	// Trusted lets the workspace's own hooks, MCP servers and settings run.
	Trusted bool
	// Schema is set only for a CLI that takes the schema of its answers as it starts.
	Schema string
	// repository is the address of the private workspace's first repository. It is set only if that names a set of caches.
	repository string
	// folders are those of the repositories, a line each, if they lie side by side. A slice could not be compared.
	folders string
}

// Folders returns the folders of the workspace's repositories, unless it has none or one at its top.
func (k Key) Folders() []string {
	return strings.FieldsFunc(k.folders, func(r rune) bool { return r == '\n' })
}

// KeyFor returns the key for a request that runs in a user's directory. If directory is empty, the request runs in a
// private workspace, which has the repositories in sources.
func (l *Launcher) KeyFor(request job.Request, directory string, sources []job.Source) Key {
	if directory != "" {
		sources = []job.Source{{Repo: fileURL(directory)}}
	}
	isUntrusted := func(source job.Source) bool { return !repo.Under(source.Repo, l.agentConfig().TrustedRepos) }
	key := Key{
		Launcher:   l,
		Permission: request.Permission,
		Directory:  directory,
		Depth:      request.Client.Depth,
		Trusted:    len(sources) > 0 && !slices.ContainsFunc(sources, isUntrusted),
	}
	if directory == "" && len(sources) > 0 && !l.host.Confined() {
		key.repository = repo.Canonical(sources[0].Repo)
	}
	for _, source := range sources {
		if source.Path != "" {
			key.folders += source.Path + "\n"
		}
	}
	// A CLI that holds its answers to a schema could not end one with a question.
	if l.Agent.SchemaAtStart && request.Schema != "" && !request.Interactive {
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

// fingerprintInputs describes what a CLI reads once, as it starts: the date, its program, its login and the instructions.
func (k Key) fingerprintInputs() string {
	l := k.Launcher
	program, _ := l.program() // A program that has gone changes the fingerprint too.
	account := l.adapter.Account(l.host)
	files := append([]string{program}, account.Files...)
	own := guidance.Source{Home: l.host.UserHome}
	files = append(files, instructionFiles(own, account.GuidanceDirs, l.Agent.UserInstructions)...)
	files = append(files, instructionFiles(own, l.skills(), []string{guidance.SkillFile, "*/" + guidance.SkillFile})...)
	if k.Directory != "" {
		project := guidance.Source{Within: guidance.Repository(k.Directory, "")}
		files = append(files, instructionFiles(project, guidance.Down("", k.Directory), l.Agent.Instructions)...)
	}
	return time.Now().Format(time.DateOnly) + fingerprintFiles(files)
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

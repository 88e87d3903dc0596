package toolchain

import (
	"context"
	"encoding/json"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
	"github.com/agentshim/agentshim/services/worker/process"
)

// askTimeout allows for a version manager's shim on a busy machine. npm takes a fifth of a second.
const askTimeout = 20 * time.Second

// Answers is what Go and npm say of their own settings. It has nothing for a tool that is missing or fails.
type Answers struct {
	goEnv struct {
		Proxy       string `json:"GOPROXY"`
		SumDB       string `json:"GOSUMDB"`
		Path        string `json:"GOPATH"`
		ModuleCache string `json:"GOMODCACHE"`
		BuildCache  string `json:"GOCACHE"`
	}
	npmRegistries []string
	npmCache      string
}

// GoProxy returns the value of GOPROXY.
func (a Answers) GoProxy() string { return a.goEnv.Proxy }

// GoSources returns the folder in which an old layout keeps projects, or "". It lies in a cache, and is none.
func (a Answers) GoSources() string {
	if a.goPath() == "" {
		return ""
	}
	return filepath.Join(a.goPath(), "src")
}

// goPath returns the one of GOPATH's folders that Go writes in.
func (a Answers) goPath() string {
	first, _, _ := strings.Cut(a.goEnv.Path, string(filepath.ListSeparator))
	return first
}

// Asker asks the tools again only when their settings may have changed. It is safe for concurrent use.
type Asker struct {
	Machine Machine

	mu       sync.Mutex
	settings string
	answers  *Answers
}

// Ask returns the tools' answers.
func (a *Asker) Ask(ctx context.Context) Answers {
	m := a.Machine
	settings := gitcmd.DescribeFiles(append(process.SearchPath(m.Env["PATH"]), m.npmrc(), m.goEnvFile()))
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.answers != nil && a.settings == settings {
		return *a.answers
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	answers := m.ask(ctx)
	if ctx.Err() == nil {
		a.answers = &answers
		a.settings = settings
	}
	return answers
}

func (m Machine) ask(ctx context.Context) Answers {
	var answers Answers
	var npm map[string]any
	var asking sync.WaitGroup
	asking.Go(func() {
		m.run(ctx, &answers.goEnv, "go", "env", "-json", "GOPROXY", "GOSUMDB", "GOPATH", "GOMODCACHE", "GOCACHE")
	})
	m.run(ctx, &npm, "npm", "config", "list", "--json", "--logs-max=0", "--no-update-notifier")
	asking.Wait()
	answers.npmCache, _ = npm["cache"].(string)
	for key, value := range npm {
		if address, ok := value.(string); ok && (key == "registry" || strings.HasSuffix(key, ":registry")) {
			answers.npmRegistries = append(answers.npmRegistries, address)
		}
	}
	return answers
}

// run decodes what a tool prints. The tool runs at the top of the disk, since a repository's settings must not choose the hosts
// that its agent reaches.
func (m Machine) run(ctx context.Context, answer any, tool string, args ...string) {
	program, err := process.Find(tool, m.Env["PATH"])
	if err != nil {
		return
	}
	spec := process.Spec{Path: program, Args: args, Dir: string(filepath.Separator)}
	for name, value := range m.Env {
		spec.Env = append(spec.Env, name+"="+value)
	}
	spec.Env = append(spec.Env, "GOTOOLCHAIN=local")
	var out strings.Builder
	if process.Run(ctx, spec, nil, &out, io.Discard) == nil {
		_ = json.Unmarshal([]byte(out.String()), answer) // What is missing shows as a refusal, which names its remedy.
	}
}

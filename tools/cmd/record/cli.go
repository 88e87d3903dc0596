package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/agenttest"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/tools/rig"
)

const (
	maxLineBytes = 16 << 20
	// A CLI may write to its files a little after the line that tells of it. The recorder waits
	// this long before it reads them, and before it kills the CLI.
	delayBeforeReading = 30 * time.Millisecond
	delayBeforeKilling = 500 * time.Millisecond
)

// installedCLI is the pinned version of an adapter's CLI.
type installedCLI struct {
	adapter    agent.Adapter
	filter     *filter
	installDir string
	program    string
	searchPath string
}

func findCLI(t testenv.T, adapter agent.Adapter, filter *filter) installedCLI {
	about := adapter.Describe()
	installDir := config.RealPath(testenv.Root(".cache", "clis"))
	program := config.RealPath(testenv.Need(t, filepath.Join(installDir, "node_modules", ".bin", about.Name)))
	if about.Native != nil {
		program = about.Native(program)
	}
	node, err := exec.LookPath("node")
	testenv.Must(t, err)
	return installedCLI{
		adapter:    adapter,
		filter:     filter,
		installDir: installDir,
		program:    program,
		searchPath: strings.Join([]string{testenv.Root(".cache", "bin"), filepath.Dir(node), "/usr/bin", "/bin"}, ":"),
	}
}

// spawn starts the CLI with nothing of this process's environment.
func (c installedCLI) spawn(log *agenttest.Log, launch agent.Launch, env map[string]string, command []string) (agent.Process, error) {
	base := rig.Env{"HOME": launch.UserHome, "TMPDIR": launch.Temp, "PATH": c.searchPath, "LANG": "C.UTF-8"}
	// With no model chosen, Gemini CLI first asks the API which to use, and the shared cases count requests.
	base["GEMINI_MODEL"] = "flash"
	started, err := process.Start(process.Spec{
		Path:    c.program,
		Args:    command[1:],
		Env:     base.With(c.adapter.Account(launch.Host).Env, env).List(),
		Dir:     launch.Dir,
		MaxLine: maxLineBytes,
	})
	if err != nil {
		return nil, err
	}
	return &recordedProcess{Process: started, log: log, filter: c.filter, home: os.DirFS(launch.Home), logged: map[string][]string{}}, nil
}

// recordedProcess is a real CLI that logs what the filter keeps of its output and its files.
type recordedProcess struct {
	agent.Process
	log    *agenttest.Log
	filter *filter
	home   fs.FS
	// logged has the lines of each file that are in the log.
	logged map[string][]string
}

// Send forgets the files that the adapter has deleted, since the CLI may write the same lines again.
func (p *recordedProcess) Send(ctx context.Context, message any) error {
	maps.DeleteFunc(p.logged, func(name string, _ []string) bool {
		_, err := fs.Stat(p.home, name)
		return err != nil
	})
	return p.Process.Send(ctx, message)
}

// Next hands over the line as it came, and logs it filtered.
func (p *recordedProcess) Next(ctx context.Context) (process.Line, error) {
	if ctx.Err() != nil { // Otherwise it would be chance whether a line that is waiting comes first.
		return process.Line{}, context.Cause(ctx)
	}
	line, err := p.Process.Next(ctx)
	switch {
	case errors.Is(err, process.ErrExited):
		stderr := p.filter.keepOfStderr(err.Error())
		p.logFiles()
		p.log.Add(agenttest.KindExit, stderr)
		return line, agenttest.ExitError(stderr)
	case err != nil:
		return line, err
	case line.Stderr:
		p.logLine(agenttest.KindStderr, p.filter.keepOfStderr(string(line.Data)))
	default:
		p.logLine(agenttest.KindStdout, p.filter.keepOfJSON(line.Data))
	}
	return line, nil
}

func (p *recordedProcess) Kill() {
	time.Sleep(delayBeforeKilling)
	p.Process.Kill()
	p.logFiles()
}

func (p *recordedProcess) logLine(kind agenttest.Kind, text string) {
	if text != "" {
		p.logFiles()
		p.log.Add(kind, text)
	}
}

// logFiles logs each file from its first line that is new or has changed.
func (p *recordedProcess) logFiles() {
	for _, pattern := range slices.Sorted(maps.Keys(p.filter.Files)) {
		time.Sleep(delayBeforeReading)
		names, _ := fs.Glob(p.home, pattern) // A faulty pattern matches nothing, and then the transcript does not replay.
		for _, name := range names {
			lines := p.readLines(name, pattern)
			for i := commonLength(lines, p.logged[name]); i < len(lines); i++ {
				p.log.Add(agenttest.KindFile, fmt.Sprintf("%s %d %s", name, i+1, lines[i]))
			}
			p.logged[name] = lines
		}
	}
}

// readLines returns what the filter keeps of a file that matches one of its patterns.
func (p *recordedProcess) readLines(name, pattern string) []string {
	content, _ := fs.ReadFile(p.home, name) // A file that has just been deleted has no lines.
	var lines []string
	for line := range bytes.Lines(content) {
		if kept := p.filter.keepOfJSON(line); kept != "" && p.filter.Files[pattern].Match(line) {
			lines = append(lines, kept)
		}
	}
	return lines
}

func commonLength(a, b []string) int {
	length := 0
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return length
}

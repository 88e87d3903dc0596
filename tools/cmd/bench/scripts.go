package main

import (
	"io"
	"os/exec"
	"path/filepath"

	"github.com/google/uuid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/tools/rig"
)

// scripts run a task as people do without agentshim: a shell script makes a folder, and then the bare CLI runs there.
type scripts struct {
	cli     bareCLI
	project project
	url     string
	// kept is a clone that has been set up. Work trees are made from it.
	kept string
	// tasks holds the folders of the tasks.
	tasks string
}

func newScripts(r *rig.Rig, agent string, p project, url string) scripts {
	s := scripts{cli: newBareCLI(r, agent), project: p, url: url, kept: testenv.Dir(r.T), tasks: testenv.Dir(r.T)}
	s.shell(s.kept, "git clone --quiet "+url+" .\n"+p.setup)
	return s
}

// clone does what a CI job does.
func (s scripts) clone(prompt string) {
	dir := filepath.Join(s.tasks, uuid.NewString())
	s.shell(s.tasks, "git clone --quiet --depth 1 "+s.url+" "+dir+"\ncd "+dir+"\n"+s.project.setup)
	s.runCLI(dir, prompt)
}

// worktree does what desktop tools do. It does not ask the remote, and shares the dependencies through hard links.
func (s scripts) worktree(prompt string) {
	dir := filepath.Join(s.tasks, uuid.NewString())
	script := "git worktree add --quiet --detach " + dir + " origin/main\n"
	if s.project.setup != "" {
		script += "cp -al node_modules " + dir
	}
	s.shell(s.kept, script)
	s.runCLI(dir, prompt)
}

// fetchAndWorktree is worktree for a remote that has moved.
func (s scripts) fetchAndWorktree(prompt string) {
	s.shell(s.kept, "git fetch --quiet")
	s.worktree(prompt)
}

// cleanUp deletes the tasks' folders.
func (s scripts) cleanUp() {
	dirs, err := filepath.Glob(filepath.Join(s.tasks, "*"))
	testenv.Must(s.cli.t, err)
	for _, dir := range dirs {
		testenv.Must(s.cli.t, disk.RemoveAll(dir))
	}
	s.shell(s.kept, "git worktree prune")
}

func (s scripts) shell(dir, script string) {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = s.cli.env.List()
	if output, err := cmd.CombinedOutput(); err != nil {
		s.cli.t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

// runCLI runs the CLI once, with the right to run commands, and waits for it to exit.
func (s scripts) runCLI(dir, prompt string) {
	args := map[string][]string{
		"claude": {"--allowedTools", "Bash"},
		"codex":  {"exec", "--json", "--sandbox", "danger-full-access"},
		"gemini": {"--yolo", "-m", geminiModel, "-o", "stream-json"},
	}
	cli := s.cli.start(dir, args[s.cli.agent]...)
	defer cli.close()
	_, err := io.WriteString(cli.stdin, prompt)
	testenv.Must(s.cli.t, err)
	testenv.Must(s.cli.t, cli.stdin.Close())
	rig.Contains(s.cli.t, cli.readAnswer(), taskDone)
}

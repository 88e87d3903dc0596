package launcher

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/shell"
)

// trialScript changes nothing of the user's. It prints the tools that work, and a line that begins with "!" for each that does not.
const trialScript = `set -e
echo >"$TMPDIR/trial"; echo >/tmp/agentshim-trial
for command in 'git version' 'go version' 'node --version' 'npm --version' 'python3 --version' 'cargo --version'; do
	command -v "${command% *}" >/dev/null || continue
	if said=$($command 2>&1); then echo "${command% *}"; else echo "!$command:" $said; fi
done`

// CommandTrial is what came of running a real command as an agent would, under the user isolation and the permission edit.
type CommandTrial struct {
	// Tools are the usual ones that are installed and work in the sandbox, and Failures has a line for each that does not.
	Tools    []string
	Failures []string
	// Hosts are those that commands may reach.
	Hosts []string
}

// TryCommands runs the trial in a folder. shell.Check must have passed.
func TryCommands(ctx context.Context, settings *config.Settings, dir string) (CommandTrial, error) {
	temp, err := os.MkdirTemp(config.RealPath(os.TempDir()), tempPrefix)
	if err != nil {
		return CommandTrial{}, err
	}
	defer func() { _ = disk.RemoveAll(temp) }()
	tools := toolsFor(settings, config.Agent{})
	options := shell.Options{
		Settings:   settings,
		Permission: job.Edit,
		Dir:        config.RealPath(dir),
		Temp:       temp,
		Secrets:    newHost(settings, agent.Description{}).Secrets,
		Env:        tools.Machine.Env,
		Tools:      tools,
	}
	output, err := shell.Run(ctx, options, "/bin/sh", "-c", trialScript)
	if err != nil {
		return CommandTrial{}, fmt.Errorf("a command failed in the sandbox (%w): %s", err, output)
	}
	var trial CommandTrial
	for line := range strings.Lines(output) {
		text := strings.TrimSpace(line)
		if failure, failed := strings.CutPrefix(text, "!"); failed {
			trial.Failures = append(trial.Failures, failure)
		} else if !strings.HasPrefix(line, "[") { // That is a refusal, which the failure before it has shown.
			trial.Tools = append(trial.Tools, text)
		}
	}
	for _, destination := range options.Reachable(ctx) {
		if !slices.Contains(trial.Hosts, destination.String()) {
			trial.Hosts = append(trial.Hosts, destination.String())
		}
	}
	return trial, nil
}

package launcher

import (
	"context"
	"maps"
	"path/filepath"
	"slices"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/shell"
)

// whyNoShell returns nil if the worker's sandbox can run the commands of this CLI. It is for a CLI that is not confined.
func (l *Launcher) whyNoShell() error { return shell.Check(l.Settings) }

// confineCommands completes the launch of a CLI that is not confined. It returns the Shell, if the launch has one.
func confineCommands(ctx context.Context, key Key, options shell.Options, launch *agent.Launch) (*shell.Shell, error) {
	l := key.Launcher
	if launch.Unrestricted() {
		launch.Rules = shell.Outline(ctx, options) // A repository's instructions must not bring out what is hidden.
		return nil, nil
	}
	if l.whyNoShell() == nil {
		opened, err := shell.Open(options)
		if err != nil {
			return nil, err
		}
		launch.Shell = opened
		launch.Rules = shell.Outline(ctx, options)
		return opened, nil
	}
	var err error
	if launch.Sandbox, err = l.probeSandbox().wait(ctx); err != nil {
		return nil, err
	}
	launch.Rules, err = shell.Rules(ctx, options)
	return nil, err
}

func shellOptions(key Key, launch agent.Launch) shell.Options {
	l := key.Launcher
	options := shell.Options{
		Settings:   l.Settings,
		Permission: key.Permission,
		Dir:        launch.Dir,
		Within:     launch.Within,
		Repository: key.repository,
		Origin:     key.Origin,
		Temp:       launch.Temp,
		OwnInTemp:  l.Agent.OwnInTemp,
		Readable:   []string{launch.Home, launch.History, launch.Within},
		Secrets:    slices.Clone(launch.Secrets),
		Env:        launch.Environment,
		Tools:      l.tools,
	}
	if launch.Within != "" && key.repository == "" && key.Origin == "" {
		options.Repository = "none" // Conversations that begin with no files share one set of caches.
	}
	for _, name := range l.Agent.SecretFiles {
		options.Secrets = append(options.Secrets, filepath.Join(launch.Home, name))
	}
	// What the operator passes by name is meant for the commands.
	for _, name := range slices.AppendSeq(config.VendorKeys(), maps.Keys(l.adapter.Account(launch.Host).Env)) {
		if launch.Environment[name] == "" {
			options.SecretVariables = append(options.SecretVariables, name)
		}
	}
	return options
}

// Commands are those of one turn. The zero value is for a CLI whose commands the worker's sandbox does not run.
type Commands struct{ turn *shell.Turn }

// AllowCommands lets the agent's commands run in the worker's sandbox, until their End.
func (c *CLI) AllowCommands() Commands {
	if c.shell == nil {
		return Commands{}
	}
	return Commands{turn: c.shell.BeginTurn()}
}

// Denials returns an event for each thing that the sandbox has refused since the last call.
func (c Commands) Denials() []job.Event {
	if c.turn == nil {
		return nil
	}
	var events []job.Event
	for _, refusal := range c.turn.TakeRefusals() {
		text := string(refusal.Action) + " " + refusal.Subject
		events = append(events, job.Event{Kind: job.EventDenial, Tool: job.SandboxTool, Text: text})
	}
	return events
}

// End is as shell.Turn describes.
func (c Commands) End(ctx context.Context) (notes []string, err error) {
	if c.turn == nil {
		return nil, nil
	}
	return c.turn.End(ctx)
}

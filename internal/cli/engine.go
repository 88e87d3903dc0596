package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/daemon"
	"github.com/agentshim/agentshim/internal/engine"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/store"
)

func engineCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "engine",
		Short: "See or stop the local engine, which `stdio` and `ask` start when they need it",
	}
	cmd.AddCommand(engineStatusCommand(p), engineStopCommand(p), engineRunCommand(p))
	return cmd
}

// withEngineSettings returns the RunE of a subcommand of `engine`. For these it is no error that no engine is running.
func (p *Program) withEngineSettings(run func(context.Context, *config.Settings) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		settings, err := p.loadSettings(cmd, map[string]string{"SHIM_ISOLATION": "user"})
		if err != nil {
			return err
		}
		err = run(cmd.Context(), settings)
		if errors.Is(err, engine.ErrNotRunning) {
			fmt.Fprintln(p.Stdout, "No engine is running in", settings.DataDir)
			return nil
		}
		return err
	}
}

func engineStatusCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Say whether the engine is running", Args: cobra.NoArgs}
	cmd.RunE = p.withEngineSettings(func(ctx context.Context, settings *config.Settings) error {
		status, err := engine.QueryStatus(ctx, settings)
		if err != nil {
			return err
		}
		fmt.Fprintf(p.Stdout, "%s has %s\n", status, settings.DataDir)
		return nil
	})
	return cmd
}

func engineStopCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{Use: "stop", Short: "Stop the engine, unless it is busy", Args: cobra.NoArgs}
	now := cmd.Flags().Bool("now", false, "stop it even if it is busy; running turns stop at their next step")
	cmd.RunE = p.withEngineSettings(func(ctx context.Context, settings *config.Settings) error {
		mode := engine.IfIdle
		if *now {
			mode = engine.EvenIfBusy
		}
		if err := engine.Stop(ctx, settings, mode); err != nil {
			return err
		}
		fmt.Fprintln(p.Stdout, "The engine has stopped.")
		return nil
	})
	return cmd
}

// engineRunCommand is the engine itself. engine.Transport starts it.
func engineRunCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{Use: "run", Hidden: true, Args: cobra.NoArgs}
	cmd.RunE = p.withEngineSettings(func(ctx context.Context, settings *config.Settings) error {
		settings.Token = rand.Text() // A gateway needs an owner's token, but nobody will present this one.
		err := daemon.Daemon{
			Name:       "agentshim",
			Version:    p.Version,
			Settings:   settings,
			NewGateway: p.NewGateway,
			NewWorkers: p.NewWorkers,
			Agents:     settings.Agents(),
			OnDemand:   true,
		}.Run(ctx)
		if errors.Is(err, store.ErrInUse) {
			return exitCode(engine.ExitLocked)
		}
		return err
	})
	return cmd
}

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/cli"
	"github.com/agentshim/agentshim/internal/engine"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/services/gateway"
)

func engineCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "engine", Short: "See or stop the local engine, which `stdio` and `ask` start when they need it"}
	withSettings := func(run func(*cobra.Command, *config.Settings) error) func(*cobra.Command, []string) error {
		return func(cmd *cobra.Command, _ []string) error {
			settings, err := loadSettings(cmd, map[string]string{"SHIM_ISOLATION": "user"})
			if err == nil {
				err = run(cmd, settings)
			}
			if errors.Is(err, engine.ErrNotRunning) {
				fmt.Fprintln(cmd.OutOrStdout(), "No engine is running in", settings.DataDir)
				return nil
			}
			return err
		}
	}
	stop := &cobra.Command{Use: "stop", Short: "Stop the engine, unless it has work", Args: cobra.NoArgs, RunE: withSettings(stopEngine)}
	stop.Flags().Bool("now", false, "stop it even so; running turns get SHIM_DRAIN_S to end")
	cmd.AddCommand(stop, &cobra.Command{
		Use: "status", Short: "Say whether the engine runs", Args: cobra.NoArgs,
		RunE: withSettings(func(cmd *cobra.Command, settings *config.Settings) error {
			status, err := engine.Ask(cmd.Context(), settings)
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "%s has %s\n", describeEngine(status), settings.DataDir)
			}
			return err
		}),
	}, &cobra.Command{
		Use: "run", Hidden: true, Args: cobra.NoArgs,
		RunE: withSettings(func(cmd *cobra.Command, settings *config.Settings) error {
			settings.Token = rand.Text() // it has no HTTP address to use one on
			err := service{name: "agentshim", settings: settings, hasGateway: true, onDemand: true, agents: settings.Agents()}.run(cmd.Context())
			if errors.Is(err, store.ErrInUse) {
				return cli.Exit(engine.ExitTaken)
			}
			return err
		}),
	})
	return cmd
}

func describeEngine(status engine.Status) string {
	name := "`agentshim serve`"
	state := "idle"
	if status.OnDemand {
		name = "the local engine"
	}
	if status.Busy {
		state = "busy"
	}
	return fmt.Sprintf("%s (process %d, version %s, %s)", name, status.PID, status.Version, state)
}

func stopEngine(cmd *cobra.Command, settings *config.Settings) error {
	now, _ := cmd.Flags().GetBool("now")
	if err := evictEngine(cmd.Context(), settings, now); err != nil {
		return err
	}
	fmt.Fprintln(cmd.OutOrStdout(), "The engine has stopped.")
	return nil
}

// evictEngine returns once the engine has let go of the data folder, or says why it will not.
func evictEngine(ctx context.Context, settings *config.Settings, evenIfBusy bool) error {
	switch status, err := engine.Stop(ctx, settings, evenIfBusy); {
	case err != nil:
		return err
	case !status.OnDemand:
		return fmt.Errorf("%s is %w, %s: stop that, or set SHIM_DATA_DIR to another folder", settings.DataDir, store.ErrInUse, describeEngine(status))
	case status.Busy && !evenIfBusy:
		return fmt.Errorf("%s is %w, %s: wait for `agentshim jobs -a --status active`, or run `agentshim engine stop --now`",
			settings.DataDir, store.ErrInUse, describeEngine(status))
	default:
		_, err := backoff.Retry(ctx, func() (bool, error) {
			if store.IsHeld(settings.StoreFile()) {
				return false, fmt.Errorf("%s has not stopped: see %s", describeEngine(status), engine.LogFile(settings))
			}
			return true, nil
		}, backoff.WithBackOff(backoff.NewConstantBackOff(10*time.Millisecond)), backoff.WithMaxElapsedTime(settings.Drain.Duration+30*time.Second))
		return err
	}
}

// openSocket serves the user's local programs until the returned function is called.
func (s service) openSocket(ctx context.Context, front *gateway.Gateway, parts *components, leave func()) (closeSocket func(), err error) {
	host := &engine.Host{
		Settings: s.settings, Version: version(), Handler: front.LocalHandler(parts.profiles),
		HasJobs: func() bool {
			jobs, _, err := parts.broker.Jobs(context.WithoutCancel(ctx), broker.Everyone, s.settings.Agents(), []broker.Class{broker.Active}, broker.Page{Limit: 1})
			return err != nil || len(jobs) > 0
		},
	}
	if s.onDemand {
		host.Leave = leave
	}
	if err := host.Open(); err != nil {
		return nil, err
	}
	if s.onDemand {
		go host.LeaveWhenIdle(ctx)
	}
	return host.Close, nil
}

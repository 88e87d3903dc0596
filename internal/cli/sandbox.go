package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/pkg/config"
)

// Containers are the programs of a worker pod's other containers.
type Containers struct {
	Init, Sandbox, Tools func(context.Context, *config.Settings) error
}

func sandboxCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:    "sandbox",
		Short:  "Run a worker's agents in this container, as its first process",
		Args:   cobra.NoArgs,
		Hidden: true,
		RunE:   p.runContainer(p.Containers.Sandbox, true),
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "init",
		Short: "Make the folders that a worker shares with its other containers",
		Args:  cobra.NoArgs,
		RunE:  p.runContainer(p.Containers.Init, false),
	}, &cobra.Command{
		Use:   "tools",
		Short: "Run a worker's git in this container, as its first process",
		Args:  cobra.NoArgs,
		RunE:  p.runContainer(p.Containers.Tools, true),
	})
	return cmd
}

func (p *Program) runContainer(run func(context.Context, *config.Settings) error, needsSocket bool) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		settings, err := p.loadSettings(cmd, nil)
		if err != nil {
			return err
		}
		if needsSocket && settings.SandboxSocket == "" {
			return errors.New("the socket is missing: set SHIM_SANDBOX_SOCKET as the worker has it")
		}
		return run(cmd.Context(), settings)
	}
}

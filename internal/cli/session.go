package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/internal/engine"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

// Session is what a command that calls a gateway works with.
type Session struct {
	Settings *config.Settings
	// Client calls the gateway at SHIM_URL if that is set, and otherwise the local engine.
	Client *client.Client
	Env    map[string]string
	// Out gets what the user asked for, and Err gets everything else.
	Out *Output
	Err *Output
}

// withSession returns a command's RunE. The command also fails if some of its output could not be written.
func (p *Program) run(run func(ctx context.Context, s *Session, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		s, err := p.newSession(cmd)
		if err != nil {
			return err
		}
		if err := run(cmd.Context(), s, args); err != nil {
			return err
		}
		if failure := s.Out.checked.failure.Load(); failure != nil {
			return *failure
		}
		return nil
	}
}

// newSession loads the settings. It connects to nothing yet.
func (p *Program) newSession(cmd *cobra.Command) (*Session, error) {
	settings, err := p.loadSettings(cmd, nil)
	if err != nil {
		return nil, err
	}
	gateway, err := p.newClient(settings)
	if err != nil {
		return nil, err
	}
	return &Session{Settings: settings, Client: gateway, Env: p.AgentEnvironment(settings), Out: NewOutput(p.Stdout), Err: NewOutput(p.Stderr)}, nil
}

func (p *Program) newClient(settings *config.Settings) (*client.Client, error) {
	if settings.URL != "" {
		return &client.Client{URL: settings.URL, HTTP: http.DefaultClient, Token: client.TokenFor(settings)}, nil
	}
	folder, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("%w: change to a folder that exists", err)
	}
	environment, err := json.Marshal(settings.WithAbsolutePaths(p.AgentEnvironment(settings)))
	if err != nil {
		return nil, err
	}
	origin := engine.Origin{Folder: config.RealPath(folder), Environment: environment, Turn: settings.Env[job.TurnVariable]}
	transport, err := engine.NewTransport(settings, p.Version, origin)
	if err != nil {
		return nil, err
	}
	return &client.Client{URL: engine.URL, HTTP: &http.Client{Transport: transport}}, nil
}

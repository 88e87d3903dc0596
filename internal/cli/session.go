package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/internal/engine"
	"github.com/agentshim/agentshim/internal/native"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

// session is what a command that calls a gateway works with.
type session struct {
	settings *config.Settings
	// client calls the gateway at SHIM_URL if that is set, and otherwise the local engine.
	client *client.Client
	// machine has the sessions of the user's own CLIs.
	machine native.Machine
	// out gets what the user asked for, and err gets everything else.
	out *output
	err *output
	// prompts reads a prompt from the command line and stdin.
	prompts promptReader
	// person is nil without a terminal.
	person *person
}

// withSession returns a command's RunE. The command also fails if some of its output could not be written.
func (p *Program) withSession(run func(ctx context.Context, s *session, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		s, err := p.newSession(cmd)
		if err != nil {
			return err
		}
		if err := run(cmd.Context(), s, args); err != nil {
			return err
		}
		return s.out.firstError()
	}
}

// newSession loads the settings. It connects to nothing yet.
func (p *Program) newSession(cmd *cobra.Command) (*session, error) {
	settings, err := p.loadSettings(cmd, nil)
	if err != nil {
		return nil, err
	}
	gateway, err := p.newClient(settings)
	if err != nil {
		return nil, err
	}
	columns, _ := strconv.Atoi(settings.Env["COLUMNS"]) // What is no number counts as unset.
	machine := native.Machine{Settings: settings, CLIs: p.NativeCLIs, Gateway: gateway}
	gateway.AgentWithSession = machine.SessionFinder()
	stderr := newOutput(p.Stderr, columns)
	return &session{
		settings: settings,
		client:   gateway,
		machine:  machine,
		out:      newOutput(p.Stdout, columns),
		err:      stderr,
		prompts:  promptReader{stdin: p.Stdin, maxBytes: int(settings.MaxBodyBytes), stderr: stderr},
		person:   findPerson(p.Stdin, stderr),
	}, nil
}

func (p *Program) newClient(settings *config.Settings) (*client.Client, error) {
	if settings.URL != "" {
		return &client.Client{URL: settings.URL, HTTP: http.DefaultClient, Token: client.NewCredentials(settings).Token}, nil
	}
	folder, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("%w: change to a folder that exists", err)
	}
	environment, err := json.Marshal(settings.WithAbsolutePaths(p.AgentEnvironment(settings)))
	if err != nil {
		return nil, err
	}
	origin := api.Origin{Folder: config.RealPath(folder), Environment: environment, Turn: settings.Env[job.TurnVariable]}
	transport, err := engine.NewTransport(settings, p.Version, origin)
	if err != nil {
		return nil, err
	}
	return &client.Client{URL: engine.URL, HTTP: &http.Client{Transport: transport}}, nil
}

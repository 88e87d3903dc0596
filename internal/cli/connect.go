package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/caarlos0/env/v11"
	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/connect"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
)

// findSignInTimeout leaves a gateway the time to ask its identity provider.
const findSignInTimeout = 15 * time.Second

func connectCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "connect CLIENT",
		Short: "Print the config that adds agentshim to an MCP client",
		Long: "Print the config that adds agentshim to an MCP client: " + strings.Join(connect.Clients(), ", ") + ".\n" +
			"It is for the gateway at SHIM_URL if that is set, and otherwise for the local engine. No key or token is printed.\n" +
			"If SHIM_TOKEN is not set and the gateway has an identity provider, the config makes the client sign in there.",
		Args:      cobra.ExactArgs(1),
		ValidArgs: connect.Clients(),
	}
	viaStdio := cmd.Flags().Bool("stdio", false, "reach the gateway through `agentshim stdio`, as for a client without HTTP")
	callbackPort := cmd.Flags().Uint16("callback-port", connect.DefaultCallbackPort, "the local port to which a sign-in returns")
	cmd.RunE = p.withSession(func(ctx context.Context, s *session, args []string) error {
		if *callbackPort == 0 {
			return errors.New("--callback-port is 0: give the port of a redirect address that the identity provider allows")
		}
		program, err := programPath()
		if err != nil {
			return err
		}
		snippet, err := connect.Config(args[0], connect.Setup{
			Settings:       s.settings,
			Program:        program,
			Variables:      p.AgentEnvironment(s.settings),
			RawEnvironment: env.ToMap(p.Environment),
			ViaStdio:       *viaStdio,
			OAuth:          findSignIn(ctx, s),
			CallbackPort:   int(*callbackPort),
		})
		if err != nil {
			return err
		}
		s.err.notef("Add this to %s:", snippet.File)
		fmt.Fprintln(s.out, snippet.Text)
		if len(snippet.MissingSecrets) > 0 {
			s.err.notef("This client does not see your shell's variables. Add to its env whichever of these you need: %s.",
				strings.Join(snippet.MissingSecrets, ", "))
		}
		explainSignIn(s, snippet.SignIn)
		return nil
	})
	return cmd
}

// findSignIn returns no client if the config is to use SHIM_TOKEN, which it also does if the gateway cannot be asked.
func findSignIn(ctx context.Context, s *session) api.OAuthClient {
	if s.settings.URL == "" || s.settings.Token != "" {
		return api.OAuthClient{}
	}
	ctx, cancel := context.WithTimeout(ctx, findSignInTimeout)
	defer cancel()
	found, err := s.client.OAuthClient(ctx)
	if err != nil {
		s.err.warnf("This config uses SHIM_TOKEN, because the gateway did not say how to sign in: %v", err)
		return api.OAuthClient{}
	}
	return found
}

func explainSignIn(s *session, signIn *connect.SignIn) {
	if signIn == nil {
		return
	}
	s.err.notef("%s To use a token instead, set SHIM_TOKEN and run this command again.", signIn.Step)
	if signIn.RedirectURL != "" {
		s.err.notef("The identity provider must allow the client %s the redirect address %s", signIn.ClientID, signIn.RedirectURL)
	}
}

// programPath returns the path of this binary. It prefers the one on PATH, which stays the same when a package manager upgrades
// the file behind it.
func programPath() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	if onPath, err := exec.LookPath("agentshim"); err == nil && config.RealPath(onPath) == config.RealPath(self) {
		return onPath, nil
	}
	return self, nil
}

package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/caarlos0/env/v11"
	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/internal/connect"
	"github.com/agentshim/agentshim/pkg/config"
)

func connectCommand(p *Program) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "connect CLIENT",
		Short: "Print the config that adds agentshim to an MCP client",
		Long: "Print the config that adds agentshim to an MCP client: " + strings.Join(connect.Clients(), ", ") + ".\n" +
			"It is for the gateway at SHIM_URL if that is set, and otherwise for the local engine. No key or token is printed.",
		Args:      cobra.ExactArgs(1),
		ValidArgs: connect.Clients(),
	}
	viaStdio := cmd.Flags().Bool("stdio", false, "reach the gateway through `agentshim stdio`, as for a client without HTTP")
	cmd.RunE = p.withSession(func(_ context.Context, s *session, args []string) error {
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
		return nil
	})
	return cmd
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

package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentshim/agentshim/pkg/config"
)

func connectCommand(p *Program) *cobra.Command {
	names := slices.Sorted(maps.Keys(mcpClients()))
	cmd := &cobra.Command{
		Use: "connect CLIENT", Short: "Print the config that adds agentshim to an MCP client", Args: cobra.ExactArgs(1), ValidArgs: names,
		Long: "Print the config that adds agentshim to an MCP client: " + strings.Join(names, ", ") + ".\n" +
			"It is for the gateway at SHIM_URL if that is set, and else for the local engine. No key or token is printed.",
	}
	viaStdio := cmd.Flags().Bool("stdio", false, "reach the gateway through `agentshim stdio`, as for a client without HTTP")
	cmd.RunE = p.run(func(_ context.Context, s *Session, args []string) error {
		name := strings.NewReplacer(" ", "-", "_", "-").Replace(strings.ToLower(args[0]))
		target, ok := mcpClients()[cmp.Or(map[string]string{"claude": "claude-code", "gemini-cli": "gemini", "vs-code": "vscode"}[name], name)]
		if !ok {
			return fmt.Errorf("there is no recipe for %q: use one of %s", args[0], strings.Join(names, ", "))
		}
		server, err := target.server(s, *viaStdio)
		if err != nil {
			return err
		}
		text, err := target.encode(target.config(server))
		s.Err.line(s.Err.dim, "Add this to %s:", target.file)
		fmt.Fprintln(s.Out, strings.TrimSpace(string(text)))
		if len(server.secrets) > 0 && target.reference == "" {
			s.Err.line(s.Err.dim, "This client does not see your shell's variables. Add to its env those that you need of: %s.", strings.Join(server.secrets, ", "))
		}
		return err
	})
	return cmd
}

// server is how a client reaches agentshim: by URL if that is set, and else by command.
type server struct {
	url, authorization string
	command            string
	args               []string
	// env holds plain values, and references to the secrets where the client can expand them.
	env     map[string]string
	secrets []string
}

func (c mcpClient) server(s *Session, viaStdio bool) (server, error) {
	query := url.Values{"max_chars": {strconv.Itoa(c.maxChars)}}
	args := []string{"stdio", "--max-chars", strconv.Itoa(c.maxChars)}
	if c.waitS > 0 {
		query.Set("wait_s", strconv.Itoa(c.waitS))
		args = append(args, "--wait-s", strconv.Itoa(c.waitS))
	}
	if s.Settings.URL != "" && !viaStdio && !c.onlyStdio {
		return server{url: s.Settings.URL + "/mcp?" + query.Encode(), authorization: "Bearer " + fmt.Sprintf(c.reference, "SHIM_TOKEN")}, nil
	}
	command, err := ownPath()
	result := server{command: command, args: args, env: map[string]string{}}
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		ours := strings.HasPrefix(name, "SHIM_")
		switch file := os.Getenv(name + "_FILE"); {
		case s.Settings.URL != "" && name != "SHIM_URL" && name != "SHIM_TOKEN", s.Settings.URL == "" && name == "SHIM_TOKEN", isAmbient(name):
		case file != "":
			result.env[name+"_FILE"], _ = filepath.Abs(file) // it has been read, so the folder is known
		case name == "SHIM_URL", ours && !s.Settings.IsSecret(name):
			result.env[name] = s.Env[name]
		default:
			result.secrets = append(result.secrets, name)
			if c.reference != "" {
				result.env[name] = fmt.Sprintf(c.reference, name)
			}
		}
	}
	if c.needsPath && s.Settings.URL == "" {
		result.env["PATH"] = s.Env["PATH"]
	}
	return result, err
}

// isAmbient reports whether a variable is one that a client passes on by itself, or that does not matter.
func isAmbient(name string) bool {
	return strings.HasPrefix(name, "LC_") || strings.HasPrefix(name, "XDG_") && name != "XDG_DATA_HOME" || slices.Contains([]string{
		"HOME", "USERPROFILE", "PATH", "LANG", "LANGUAGE", "TZ", "USER", "LOGNAME", "SHELL", "DBUS_SESSION_BUS_ADDRESS",
	}, name)
}

// ownPath prefers the name on PATH, which a package manager keeps when it upgrades the file behind it.
func ownPath() (string, error) {
	self, err := os.Executable()
	if onPath, lookErr := exec.LookPath("agentshim"); lookErr == nil && config.RealPath(onPath) == config.RealPath(self) {
		return onPath, nil
	}
	return self, err
}

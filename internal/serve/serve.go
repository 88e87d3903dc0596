// Package serve holds what only `agentshim serve` needs: the owner's token, the choice of agents, and the welcome text.
package serve

import (
	"errors"
	"os/exec"
	"slices"

	"github.com/agentshim/agentshim/pkg/config"
)

// CheckIsolation refuses settings under which other callers' turns would run with the user's own rights.
func CheckIsolation(settings *config.Settings) error {
	hasOtherCallers := settings.CallersFile != "" || settings.OIDCIssuer != ""
	if hasOtherCallers && settings.Isolation != config.IsolateContext {
		return errors.New("other callers' turns would run as you, with your logins and files: set SHIM_ISOLATION=context")
	}
	return nil
}

// Agents returns the agents to run workers for.
//
// With the embedded NATS these are all agents, so that a call to one whose CLI is missing is told at once how to install it.
// On a shared NATS such an agent is left out, because its worker would fail jobs that another could run.
func Agents(settings *config.Settings) []string {
	if settings.NATSURL == "" {
		return settings.Agents()
	}
	return slices.DeleteFunc(settings.Agents(), func(agent string) bool {
		_, err := exec.LookPath(program(settings, agent))
		return err != nil
	})
}

// program returns the name or path of an agent's CLI.
func program(settings *config.Settings, agent string) string {
	if path := settings.ForAgent(agent, "BIN"); path != "" {
		return settings.ExpandHome(path)
	}
	if command := settings.Custom.Agents[agent].Command; len(command) > 0 {
		return command[0]
	}
	return agent
}

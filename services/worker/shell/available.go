package shell

import (
	"errors"
	"sync"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/sandbox"
	"github.com/agentshim/agentshim/services/worker/shell/runner"
)

var errTurnedOff = errors.New("SHIM_COMMAND_SANDBOX is cli")

// Check returns why commands cannot run in our sandbox here, or nil if they can.
func Check(settings *config.Settings) error {
	if settings.CommandSandbox == config.SandboxOfCLI {
		return errTurnedOff
	}
	return tryOut()
}

// tryOut builds a sandbox, since Ubuntu's AppArmor lets any program make a namespace, and then refuses its mounts.
var tryOut = sync.OnceValue(func() error {
	box, err := runner.Start(runner.Spec{}, func(sandbox.Refusal) {})
	if err == nil {
		box.End()
	}
	return err
})

package launcher

import (
	"context"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/shell"
)

// Weigh is shell.Weigh. It returns "" for a confined CLI, whose own tools cannot leave its sandbox whatever is approved.
func (c *CLI) Weigh(ctx context.Context, call agent.Call) (_ job.Permission, text string, _ error) {
	if c.key.Launcher.host.Confined() {
		return "", "", nil
	}
	return shell.Weigh(ctx, c.shellOptions, call)
}

// NoteAllowed is called when the caller has allowed a call that the turn's permission had refused.
func (c *CLI) NoteAllowed(call agent.Call) {
	if c.shell != nil {
		c.shell.Withdraw(call)
	}
}

// HigherPermissions returns those above the CLI's own with which RunCommand works, from the lowest.
func (c *CLI) HigherPermissions() []job.Permission {
	l := c.key.Launcher
	isConfined := l.host.Confined()
	var higher []job.Permission
	// A sandbox container has one read-only mount for all of its processes.
	if c.key.Permission == job.Read && (c.shell != nil || isConfined && l.site.Pod == nil) {
		higher = append(higher, job.Edit)
	}
	if _, err := l.lookPath("sh"); err == nil && c.key.Permission != job.Full && !isConfined {
		higher = append(higher, job.Full)
	}
	return higher
}

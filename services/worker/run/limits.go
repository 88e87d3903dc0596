package run

import (
	"errors"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/limits"
	"github.com/agentshim/agentshim/services/worker/process"
)

// watchLimits has the job stopped if its turn comes near the worker's memory or disk limit.
func watchLimits(e env, cli *launcher.CLI) *limits.Watch {
	dir := e.entry.Dir
	return e.host.Limits.Watch(limits.Turn{
		// A user's directory is not the worker's to measure, or to make room in.
		Folders: []string{dir.Work(), dir.Home(), cli.Temp()},
		Memory:  cli.Memory,
		Stop: func(cause *job.Error) {
			e.job.Stop(cause)
			cli.KillCommandsAtOnce()
			// The kernel or the kubelet may yet end this worker, and the turn would do the same to the next.
			go func() { _ = e.job.Claim.Condemn(e.job.Closing, cause) }()
		},
	})
}

// endLimits ends the watch, and returns the turn's error, or the limit that is behind it.
func endLimits(e env, watch *limits.Watch, err error) error {
	cause := watch.End(errors.Is(err, process.ErrExited))
	if cause == nil {
		return err
	}
	e.job.Stop(cause)
	return cause
}

// limitNotice returns what to tell an agent whose turn a limit has ended. It would otherwise run the same command again.
func limitNotice(err error, deleted string) string {
	cause, ok := errors.AsType[*job.Error](err)
	if !ok || cause.Code != job.LimitExceeded {
		return ""
	}
	return strings.TrimSpace("Your last turn was cut off, and its caller was told this: " + cause.Detail + ". " + deleted)
}

package launcher

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/agentshim/agentshim/clis"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// blameTimeout bounds how long an error waits for the version to be known.
const blameTimeout = 10 * time.Second

var versionNumber = regexp.MustCompile(`\d+\.\d+\.\d+[\w.+-]*`)

func (l *Launcher) probeVersion() *probeResult[string] {
	return l.versionProbe.start(l, func(ctx context.Context, launch agent.Launch) (string, error) {
		// Whatever the CLI writes as it starts stays out of the user's home.
		out, err := launch.Output(ctx, map[string]string{"HOME": launch.Home}, launch.Program, "--version")
		return versionNumber.FindString(out), err
	})
}

// Version returns the CLI's version, or "" if that is not known before ctx ends.
func (l *Launcher) Version(ctx context.Context) string {
	version, _ := l.probeVersion().wait(ctx) // Readiness reports a failure.
	return version
}

// KnownVersion is Version without the wait.
func (l *Launcher) KnownVersion() string {
	version, _ := l.probeVersion().peek()
	return version
}

// BlameVersion returns a sentence to add to an error if the CLI's version is its likely cause, or else "".
// If the CLI has failed to read a transcript, writer is the version that wrote it.
func (l *Launcher) BlameVersion(ctx context.Context, writer string) string {
	if l.Agent.Foreign {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, blameTimeout)
	defer cancel()
	installed, err := l.probeVersion().wait(ctx)
	if errors.Is(err, errProbePending) {
		return ""
	}
	return blameVersion(l.Agent, installed, writer)
}

func blameVersion(about agent.Description, installed, writer string) string {
	blame := func(cause, install string) string {
		return fmt.Sprintf(". The likely cause is that %s %s: run `npm install -g %s@%s`", about.Title, cause, about.Package, install)
	}
	tested := clis.Tested(about.Package)
	switch {
	case writer != "" && writer != installed && !clis.IsTested(about.Package, writer):
		return blame(writer+", which is untested, wrote the conversation, and this is "+installed, writer)
	case installed == "":
		return blame("does not give its version, and so is not a tested one", tested)
	case !clis.IsTested(about.Package, installed):
		return blame(installed+" is untested", tested)
	case writer == tested && writer != installed:
		return blame(writer+" wrote the conversation, and this is the older "+installed, writer)
	}
	return ""
}

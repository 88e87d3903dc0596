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
	return l.version.run(l, func(ctx context.Context, launch agent.Launch) (string, error) {
		// Whatever the CLI writes as it starts stays out of the user's home.
		out, err := launch.Output(ctx, map[string]string{"HOME": launch.Home}, launch.Program, "--version")
		return versionNumber.FindString(out), err
	})
}

// Version returns the CLI's, or "" if that is not known before ctx ends.
func (l *Launcher) Version(ctx context.Context) string {
	version, _ := l.probeVersion().wait(ctx) // Readiness reports a failure
	return version
}

// KnownVersion is Version without the wait.
func (l *Launcher) KnownVersion(ctx context.Context) string {
	now, cancel := context.WithCancel(ctx)
	cancel()
	return l.Version(now)
}

// BlameVersion returns a sentence to add to an error, if the CLI's version is its likely cause.
// The writer is the version that wrote the conversation, if the CLI has failed to read that.
func (l *Launcher) BlameVersion(ctx context.Context, writer string) string {
	if l.about.Foreign {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, blameTimeout)
	defer cancel()
	name := l.about.Package
	version, err := l.probeVersion().wait(ctx)
	switch {
	case errors.Is(err, errPending):
	case writer != "" && writer != version && !clis.IsTested(name, writer):
		return l.blame(writer+", which is untested, wrote the conversation, and this is "+version, writer)
	case version == "":
		return l.blame("does not give its version, and so is not a tested one", clis.Tested(name))
	case !clis.IsTested(name, version):
		return l.blame(version+" is untested", clis.Tested(name))
	case writer == clis.Tested(name) && writer != version:
		return l.blame(writer+" wrote the conversation, and this is the older "+version, writer)
	}
	return ""
}

func (l *Launcher) blame(cause, install string) string {
	return fmt.Sprintf(". The likely cause is that %s %s: run `npm install -g %s@%s`", l.about.Title, cause, l.about.Package, install)
}

package launcher

import (
	"context"
	"os"
	"path/filepath"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/container"
	"github.com/agentshim/agentshim/services/worker/limits"
	"github.com/agentshim/agentshim/services/worker/process"
)

// tempPrefix begins the name of each temporary folder.
const tempPrefix = "agentshim"

// Site says where a worker's launchers put their processes and their temporary files.
type Site struct {
	// ProbeRoot is where each probe gets a directory, unless there is a Pod.
	ProbeRoot string
	// TempTag tells this worker's temporary folders from those of others. It is short, and the same after a restart.
	TempTag string
	// Pod is nil unless the agents run in a container of their own.
	Pod *container.Pod
	// Limits watches the set-up commands. It may be nil.
	Limits *limits.Guard
}

// RemoveTemps deletes the temporary folders that a crash has left. It is called before any launcher is made.
func (s Site) RemoveTemps() {
	left, _ := filepath.Glob(filepath.Join(os.TempDir(), tempPrefix+s.TempTag+"*"))
	if s.Pod != nil {
		left, _ = filepath.Glob(filepath.Join(s.probeRoot(), "*"))
	}
	for _, dir := range left {
		_ = disk.RemoveAll(dir) // The next start tries again.
	}
}

func (s Site) probeRoot() string {
	if s.Pod != nil {
		return s.Pod.Folders.Probes()
	}
	return s.ProbeRoot
}

// inSandboxContainer reports whether the processes with that home run there. A probe's run in the tools container, where they
// disturb no conversation.
func (s Site) inSandboxContainer(home string) bool {
	return s.Pod != nil && home == s.Pod.Folders.Home()
}

// makeTemp returns an empty folder for the processes with that home.
func (s Site) makeTemp(ctx context.Context, home string, permission job.Permission) (string, error) {
	if s.inSandboxContainer(home) {
		return s.Pod.Folders.Temp(), s.Pod.Sandbox.BeginLaunch(ctx, permission == job.Read)
	}
	// The CLIs put sockets here, whose paths may have only about 100 bytes, so it cannot lie beside Home.
	parent := os.TempDir()
	if s.Pod != nil {
		parent = s.probeRoot()
	}
	// Links are resolved first, since an agent that shares /tmp could swap the new folder for one.
	return os.MkdirTemp(config.RealPath(parent), tempPrefix+s.TempTag)
}

// removeTemp undoes makeTemp. The sandbox container's folder is a mount, which the next launch empties.
func (s Site) removeTemp(launch agent.Launch) {
	if !s.inSandboxContainer(launch.Home) {
		_ = disk.RemoveAll(launch.Temp) // At worst the next start deletes it.
	}
}

// confine puts a process of the launch into the worker's sandbox.
func (l *Launcher) confine(spec *process.Spec, launch agent.Launch) {
	switch {
	case l.site.inSandboxContainer(launch.Home):
		spec.Host = l.site.Pod.Sandbox
	case l.site.Pod != nil:
		spec.Host = l.site.Pod.Tools
	default:
		spec.Confine = l.confinement.rules(launch)
	}
}

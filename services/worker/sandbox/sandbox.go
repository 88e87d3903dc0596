// Package sandbox confines a CLI, and all that it starts, to a few folders. It uses Landlock
// and seccomp, which need no privilege and so work in a restricted pod.
package sandbox

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/agentshim/agentshim/pkg/config"
)

// Rules say what a confined process may reach besides the system's own programs and settings.
// A path that does not exist is passed over.
type Rules struct {
	Read  []string `json:"read"`
	Write []string `json:"write"`
	// Version is the version of Landlock to use.
	Version int `json:"version"`
}

// SystemPaths returns what every confined process may read and run.
func SystemPaths() []string {
	return []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/etc", "/proc",
		"/etc/resolv.conf", // often a link into /run
		"/sys/devices/system/cpu", "/sys/fs/cgroup", "/dev/urandom", "/dev/random", "/dev/zero",
	}
}

// From this version on, Landlock also keeps signals and abstract sockets inside.
const versionWithScopes = 6

// Version returns the version of Landlock that is used here, or 0 if there is none.
func Version(settings *config.Settings) int {
	if settings.LandlockABI != nil {
		return min(kernelVersion(), int(*settings.LandlockABI))
	}
	return kernelVersion()
}

// Check says whether this system can give the context isolation, and if not, what can be chosen.
func Check(settings *config.Settings) error {
	const trust = "set SHIM_TRUSTED_CALLERS=true if the callers trust each other"
	switch version := Version(settings); {
	case runtime.GOOS != "linux":
		return errors.New("SHIM_ISOLATION=context needs Linux: if all callers are one person, set SHIM_ISOLATION=user")
	case bool(settings.TrustedCallers):
	case version == 0:
		return errors.New("this system has no Landlock, so an agent could read other contexts and the service's secrets. Use a kernel with Landlock on, or " + trust)
	case bool(settings.OneContext):
	case version < versionWithScopes:
		return fmt.Errorf("Landlock %d keeps contexts' files apart, but lets an agent signal the worker and other agents. "+ //nolint:staticcheck // a name
			"Use Linux 6.12 or later, or set SHIM_ONE_CONTEXT=true to run one context at a time, or "+trust, version)
	case !canSupervise():
		return errors.New("kernel.yama.ptrace_scope is above 1, so an agent could change the modes of other contexts' files. " +
			"Set SHIM_ONE_CONTEXT=true to run one context at a time, or " + trust)
	}
	return nil
}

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
	// Read and Write are granted whole.
	Read  []string `json:"read"`
	Write []string `json:"write"`
	// Public is like Read, except that root's processes get only what every user may read in these folders.
	Public []string `json:"public"`
	// Version is the version of Landlock to use.
	Version int `json:"version"`
	// Mixed is set by Survey: the public folders that hold something private, at any depth.
	Mixed map[string]bool `json:"mixed,omitempty"`
}

// SystemPaths returns what every confined process may read and run.
func SystemPaths() []string {
	return append(programFolders(),
		"/etc", "/proc",
		"/etc/resolv.conf", // often a link into /run
		"/sys/devices/system/cpu", "/sys/fs/cgroup", "/dev/urandom", "/dev/random", "/dev/zero",
	)
}

func programFolders() []string {
	return []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"}
}

// The versions of Landlock from which on it covers each of these.
const (
	versionWithTruncation = 3
	versionWithScopes     = 6 // signals and abstract sockets
	versionWithSockets    = 9 // Unix sockets with a path
)

// Version returns the version of Landlock that is used here, or 0 if there is none.
func Version(settings *config.Settings) int {
	if settings.LandlockABI != nil {
		return min(kernelVersion(), int(*settings.LandlockABI))
	}
	return kernelVersion()
}

// Check says whether this system can give the context isolation, and if not, what can be chosen.
func Check(settings *config.Settings) error {
	if runtime.GOOS != "linux" {
		return errors.New("SHIM_ISOLATION=context needs Linux: if all callers are one person, set SHIM_ISOLATION=user")
	}
	version := Version(settings)
	gap := findGap(version)
	if gap == "" {
		return nil
	}
	choice := "set SHIM_TRUSTED_CALLERS=true if the callers trust each other"
	chosen := bool(settings.TrustedCallers)
	if version > 0 {
		choice = "set SHIM_ONE_CONTEXT=true to run one context at a time, or " + choice
		chosen = chosen || bool(settings.OneContext)
	}
	if isRoot() {
		return fmt.Errorf("%s. Under root, that would reach the whole machine: run agentshim as an ordinary user, and %s", gap, choice)
	}
	if !chosen {
		return fmt.Errorf("%s. To run here all the same, %s", gap, choice)
	}
	return nil
}

// findGap says what this system would leave open to an agent, or returns "".
func findGap(version int) string {
	if version == 0 {
		return "this system has no Landlock, so an agent could read other contexts and the service's secrets"
	}
	if version < versionWithScopes {
		return fmt.Sprintf("before Linux 6.12, Landlock (here %d) lets an agent signal the worker and other agents", version)
	}
	if err := checkSupervision(); err != nil {
		return fmt.Sprintf("%v, so an agent could change the modes of other contexts' files", err)
	}
	return ""
}

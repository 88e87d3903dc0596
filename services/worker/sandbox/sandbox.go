// Package sandbox confines a CLI, and all that it starts, to a few folders. It uses Landlock
// and seccomp, which need no privilege and so work in a restricted pod.
//
// Check says whether this system can keep conversations apart. The worker completes a set of Rules with
// Survey. The parent of the process that is to be confined calls MapOwners and AddNamespaces, and runs Supervise,
// and the process itself calls Enter. The layers are:
//
//   - Landlock limits the files that a process can open, and the processes that it can signal.
//   - A seccomp filter refuses the system calls that would reach past Landlock.
//   - The seccomp supervisor checks and carries out the calls that only a path makes safe or unsafe, such as chmod.
//   - Root also loses its capabilities, its private files (survey.go) and its daemons' sockets (connect_linux.go).
//   - Where the system has user namespaces, the process gets a /tmp and the like of its own (namespaces_linux.go).
//
// On one person's machine the CLI stays outside, and only its commands are confined. That sandbox is built from mounts, since it
// has to take single paths out of a folder, which Landlock cannot do. See View and Commands.
package sandbox

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/agentshim/agentshim/pkg/config"
)

// Rules say what a confined process may reach besides the system's own programs and settings.
// A path that does not exist is ignored.
type Rules struct {
	// Read and Write are granted with everything below them.
	Read  []string `json:"read"`
	Write []string `json:"write"`
	// Packs is like Read, for folders of git's packs. Setting a file's times to now succeeds there, and changes nothing.
	// git does that before it relies on a pack for an object, and would otherwise write a copy of the object.
	Packs []string `json:"packs,omitempty"`
	// Public is like Read, except that root's processes get only what every user may read in these folders.
	Public []string `json:"public"`
	// Version is the version of Landlock to use. With 0, the process only loses its capabilities.
	Version int `json:"version"`
	// Own, if set, gives the process its own CommonFolders, System V IPC and passwd entry. That needs user namespaces.
	Own *Own `json:"own,omitempty"`
	// Share lets the process use the machine's CommonFolders and System V IPC instead. Without either, it has none.
	Share bool `json:"share,omitempty"`
	// Root says that the process's user owns the system's files, which a user namespace would hide. Survey sets it.
	Root bool `json:"root,omitempty"`
	// Mixed holds the public folders that have something private in them, at any depth. Survey sets it.
	Mixed map[string]bool `json:"mixed,omitempty"`
}

// Own names the folders behind a process's own /tmp and passwd entry.
type Own struct {
	// Temp gets a folder that becomes /tmp. Of the folder that holds Temp, the process sees only what its rules grant.
	Temp string `json:"temp"`
	// Home is the home in the passwd entry.
	Home string `json:"home"`
}

// UserName is the name in that passwd entry.
const UserName = "agent"

const (
	tmpFolder          = "/tmp"
	sharedMemoryFolder = "/dev/shm"
	terminalsFolder    = "/dev/pts"
)

// CommonFolders returns the folders in which programs expect every user to be able to write.
func CommonFolders() []string { return []string{tmpFolder, sharedMemoryFolder, terminalsFolder} }

// hasCommonFolders reports whether the process may use CommonFolders and System V IPC.
func (r Rules) hasCommonFolders() bool { return r.Own != nil || r.Share }

// SystemPaths returns what every confined process may read and run.
func SystemPaths() []string {
	return append(programFolders(),
		"/etc",
		"/etc/resolv.conf", // often a link into /run
		"/proc", "/sys/devices/system/cpu", "/sys/fs/cgroup",
		"/dev/urandom", "/dev/random", "/dev/zero",
	)
}

func programFolders() []string {
	return []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"}
}

// These are the first versions of Landlock with each feature.
const (
	versionWithRefer      = 2 // renaming from one folder to another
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

// Check fails if this system cannot give SHIM_ISOLATION=context in full, unless the settings accept the gap.
// The error names the gap and what the operator can choose.
func Check(settings *config.Settings) error {
	if settings.SandboxSocket != "" {
		return nil // the container keeps the agent apart
	}
	if runtime.GOOS != "linux" {
		return errors.New("SHIM_ISOLATION=context needs Linux: if all callers are one person, set SHIM_ISOLATION=user")
	}
	version := Version(settings)
	gap := findGap(version)
	if gap == "" {
		return nil
	}
	choice := describeChoice(settings, version)
	chosen := bool(settings.TrustedCallers) || (version > 0 && bool(settings.OneConversation))
	if IsRoot() {
		return fmt.Errorf("%s. Under root, that would reach the whole machine: run agentshim as an ordinary user, and %s", gap, choice)
	}
	if !chosen {
		return fmt.Errorf("%s. To run here all the same, %s", gap, choice)
	}
	return nil
}

// describeChoice says how the operator can run a worker on a system with a gap.
func describeChoice(settings *config.Settings, version int) string {
	const trust = "SHIM_TRUSTED_CALLERS=true if the callers trust each other"
	switch {
	case settings.ChartValues != "":
		return fmt.Sprintf("set the chart's value %s.mode=pod, or settings.%s", settings.ChartValues, trust)
	case version > 0:
		return "set SHIM_ONE_CONTEXT=true to run one context at a time, or set " + trust
	}
	return "set " + trust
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

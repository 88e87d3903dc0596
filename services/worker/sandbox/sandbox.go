// Package sandbox confines a CLI, and all that it starts, to a few folders. It uses Landlock,
// which needs no privilege and so works in a restricted pod.
package sandbox

import "fmt"

// Rules say what a confined process may reach besides the system's own programs and settings.
// A path that does not exist is passed over.
type Rules struct {
	Read  []string `json:"read"`
	Write []string `json:"write"`
}

// SystemPaths returns what every confined process may read and run.
func SystemPaths() []string {
	return []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/etc", "/proc",
		"/etc/resolv.conf", // often a link into /run
		"/sys/devices/system/cpu", "/sys/fs/cgroup", "/dev/urandom", "/dev/random", "/dev/zero",
	}
}

const (
	// From this version on, Landlock also stops the truncation of files.
	versionWithFiles = 3
	// From this version on, it also keeps signals and abstract sockets inside.
	versionWithScopes = 6
)

// Check says whether this kernel can give the context isolation, and if not, what can be chosen.
func Check(callersTrustEachOther bool) error {
	return checkVersion(kernelVersion(), callersTrustEachOther)
}

func checkVersion(version int, callersTrustEachOther bool) error {
	switch {
	case version < versionWithFiles:
		return fmt.Errorf("SHIM_ISOLATION=context needs Landlock %d (Linux 6.2) or later, and this system has version %d. "+
			"Use a newer kernel with Landlock on, or, if all callers are one person, set SHIM_ISOLATION=user", versionWithFiles, version)
	case version < versionWithScopes && !callersTrustEachOther:
		return fmt.Errorf("this kernel's Landlock %d keeps contexts' files apart, but lets an agent signal the worker and other agents. "+
			"Use Linux 6.12 or later, or set SHIM_TRUSTED_CALLERS=true if the callers trust each other", version)
	}
	return nil
}

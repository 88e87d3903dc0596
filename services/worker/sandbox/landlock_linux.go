package sandbox

import (
	"os"
	"slices"

	"github.com/landlock-lsm/go-landlock/landlock"
	"github.com/landlock-lsm/go-landlock/landlock/syscall"

	"github.com/agentshim/agentshim/pkg/config"
)

// kernelVersion returns the kernel's version of Landlock, or 0 if it has none.
func kernelVersion() int {
	version, _ := syscall.LandlockGetABIVersion()
	return max(version, 0)
}

// restrictPaths puts the process under Landlock. It leaves the network open.
func restrictPaths(rules Rules) error {
	versions := []landlock.Config{
		landlock.V1, landlock.V2, landlock.V3, landlock.V4, landlock.V5, landlock.V6, landlock.V7, landlock.V8, landlock.V9,
	}
	config := versions[min(rules.Version, len(versions))-1].BestEffort()
	config.HandledAccessNet = 0
	// Paths and scopes go in one ruleset. A second one would grant no folder, and so would deny the "refer" right.
	return config.Restrict(append(readGrants(rules), writeGrants(rules)...)...)
}

func readGrants(rules Rules) []landlock.Rule {
	var grants []landlock.Rule
	readable := slices.Concat(rules.Read, rules.Packs)
	for _, path := range rules.publicPaths() {
		readable = append(readable, rules.publicParts(path)...)
		// A folder that is granted entry by entry must still be listable: Python finds its modules that way.
		if rules.Mixed[path] {
			grants = append(grants, landlock.PathAccess(syscall.AccessFSReadDir, path).IgnoreIfMissing())
		}
	}
	for _, path := range readable {
		info, err := os.Stat(path)
		if err != nil {
			continue
		}
		if info.IsDir() {
			grants = append(grants, landlock.RODirs(path).IgnoreIfMissing())
		} else {
			grants = append(grants, landlock.ROFiles(path).IgnoreIfMissing())
		}
	}
	return grants
}

func writeGrants(rules Rules) []landlock.Rule {
	grants := []landlock.Rule{landlock.RWFiles("/dev/null")}
	writable := slices.Clone(rules.Write)
	if rules.Share {
		// These need no rule. Another agent could swap one for a link, whose target the rule would then grant.
		common := realPaths(CommonFolders())
		writable = slices.DeleteFunc(writable, func(dir string) bool { return config.ContainsAny(common, dir) })
	}
	folders := []landlock.FSRule{landlock.RWDirs(writable...)}
	if rules.hasCommonFolders() {
		folders = append(folders, landlock.RWDirs(CommonFolders()...).WithIoctlDev().IgnoreIfMissing())
		// /dev/tty is no way to the worker's terminal, since each CLI starts in a session that has none.
		grants = append(grants, landlock.RWFiles("/dev/ptmx", "/dev/tty").WithIoctlDev().IgnoreIfMissing())
	}
	for _, rule := range folders {
		if rules.Version >= versionWithRefer {
			rule = rule.WithRefer()
		}
		grants = append(grants, rule)
	}
	return grants
}

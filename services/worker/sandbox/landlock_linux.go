package sandbox

import (
	"fmt"
	"os"

	"github.com/landlock-lsm/go-landlock/landlock"
	"github.com/landlock-lsm/go-landlock/landlock/syscall"
)

func kernelVersion() int {
	version, _ := syscall.LandlockGetABIVersion() // no Landlock is version 0
	return max(version, 0)
}

// Enter confines the calling process for good. Call it just before exec.
func Enter(rules Rules) error {
	if err := checkVersion(kernelVersion(), true); err != nil {
		return err
	}
	// /dev/pts is left out: through it a command could write to another process's terminal.
	grants := []landlock.Rule{landlock.RWFiles("/dev/null")}
	for _, path := range append(SystemPaths(), rules.Read...) {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			grants = append(grants, landlock.RODirs(path))
		} else if err == nil {
			grants = append(grants, landlock.ROFiles(path))
		}
	}
	// Without refer, a rename from one folder to another fails.
	grants = append(grants, landlock.RWDirs(rules.Write...).WithRefer())
	config := landlock.V9.BestEffort()
	if err := config.RestrictPaths(grants...); err != nil {
		return fmt.Errorf("confine the CLI to its folders: %w", err)
	}
	return config.RestrictScoped()
}

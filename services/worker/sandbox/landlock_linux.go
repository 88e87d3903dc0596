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

// Enter confines the calling thread for good. Call it just before exec, on a locked thread.
// With a supervisor, a socket whose other end is given to Supervise, changes of modes and times are confined too.
func Enter(rules Rules, supervisor *os.File) error {
	if rules.Version == 0 {
		return nil // Check has seen that the operator chose this
	}
	if err := restrictPaths(rules); err != nil {
		return fmt.Errorf("confine the CLI to its folders: %w", err)
	}
	if err := filterCalls(supervisor); err != nil {
		return fmt.Errorf("filter the CLI's system calls: %w", err)
	}
	return nil
}

func restrictPaths(rules Rules) error {
	// /dev/pts is left out: through it a command could write to another process's terminal.
	grants := []landlock.Rule{landlock.RWFiles("/dev/null")}
	for _, path := range append(SystemPaths(), rules.Read...) {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			grants = append(grants, landlock.RODirs(path))
		} else if err == nil {
			grants = append(grants, landlock.ROFiles(path))
		}
	}
	writable := landlock.RWDirs(rules.Write...)
	if rules.Version > 1 { // without refer, a rename from one folder to another fails
		writable = writable.WithRefer()
	}
	versions := []landlock.Config{landlock.V1, landlock.V2, landlock.V3, landlock.V4, landlock.V5, landlock.V6, landlock.V7, landlock.V8, landlock.V9}
	config := versions[min(rules.Version, len(versions))-1].BestEffort()
	if err := config.RestrictPaths(append(grants, writable)...); err != nil {
		return err
	}
	return config.RestrictScoped()
}

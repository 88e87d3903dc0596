package sandbox

import (
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/landlock-lsm/go-landlock/landlock"
	"github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

func kernelVersion() int {
	version, _ := syscall.LandlockGetABIVersion() // no Landlock is version 0
	return max(version, 0)
}

// Enter confines the calling thread for good, by rules that Survey has returned. Call it just before exec, on a locked thread.
// With a supervisor, a socket whose other end is given to Supervise, changes of modes, owners and times are confined too.
func Enter(rules Rules, supervisor *os.File) error {
	var mounts *os.File
	if isRoot() {
		mounts, _ = mapOwners(slices.Concat(rules.Write, rules.Read)) // checkWritable says if that was needed
	}
	if err := dropCapabilities(); err != nil {
		return fmt.Errorf("drop the worker's capabilities: %w", err)
	}
	if isRoot() {
		if err := checkWritable(rules.Write); err != nil {
			return err
		}
	}
	// Landlock does not cover a file that the worker's parent left open. Every kernel with Landlock has this call.
	_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
	if rules.Version == 0 {
		return nil // Check has seen that the operator chose this
	}
	if err := restrictPaths(rules); err != nil {
		return fmt.Errorf("confine the CLI to its folders: %w", err)
	}
	listener, err := filterCalls(rules.Version, supervisor != nil)
	if err != nil {
		return fmt.Errorf("filter the CLI's system calls: %w", err)
	}
	if listener == none {
		return nil
	}
	return sendToSupervisor(supervisor, listener, mounts)
}

func restrictPaths(rules Rules) error {
	// /dev/pts is left out: through it a command could write to another process's terminal.
	grants := []landlock.Rule{landlock.RWFiles("/dev/null")}
	readable := rules.Read
	for _, path := range rules.publicPaths() {
		readable = append(readable, rules.publicParts(path)...)
		if rules.Mixed[path] { // Python, for one, finds its modules by listing their folders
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
	writable := landlock.RWDirs(rules.Write...)
	if rules.Version > 1 { // without refer, a rename from one folder to another fails
		writable = writable.WithRefer()
	}
	versions := []landlock.Config{
		landlock.V1, landlock.V2, landlock.V3, landlock.V4, landlock.V5, landlock.V6, landlock.V7, landlock.V8, landlock.V9,
	}
	config := versions[min(rules.Version, len(versions))-1].BestEffort()
	config.HandledAccessNet = 0
	// Paths and scopes go in one ruleset: a second one, which grants no folder, would deny refer.
	return config.Restrict(append(grants, writable)...)
}

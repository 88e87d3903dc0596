package sandbox

import (
	"fmt"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"github.com/agentshim/agentshim/services/worker/process/fdpass"
)

// noFD stands for no file descriptor.
const noFD = -1

// Enter confines the calling thread for good, by rules that Survey has returned. Call it on a locked
// thread, just before that starts the program. Change to the working directory afterwards, since a mount may cover it.
//
// supervisor is a socket whose other end is given to Supervise. If it is nil, changes of modes,
// owners and times are not confined.
func Enter(rules Rules, supervisor *os.File) error {
	var ownFolders []int
	if rules.Own != nil {
		var err error
		if ownFolders, err = mountOwn(rules); err != nil {
			return err
		}
	}
	if err := dropCapabilities(); err != nil {
		return fmt.Errorf("drop the worker's capabilities: %w", err)
	}
	if rules.Root {
		if err := checkWritable(rules.Write); err != nil {
			return err
		}
	}
	// Landlock does not cover a file that the worker's parent left open. Every kernel with Landlock has this call.
	_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
	if rules.Version == 0 {
		return nil // Check has made sure that the operator chose this
	}
	if err := restrictPaths(rules); err != nil {
		return fmt.Errorf("confine the CLI to its folders: %w", err)
	}
	filter := filterUnsupervised
	if supervisor != nil && yamaAllowsSupervision() {
		filter = filterSupervised
	}
	listener, err := filter(rules)
	if err != nil {
		return fmt.Errorf("filter the CLI's system calls: %w", err)
	}
	if listener == noFD {
		return nil
	}
	// The listener is closed on exec, so the CLI cannot answer its own calls.
	return fdpass.Send(supervisor, append([]int{listener}, ownFolders...)...)
}

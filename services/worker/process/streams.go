package process

import (
	"errors"
	"os"
)

// streams holds one side's ends of the connections between a parent and a child.
type streams struct {
	stdin  *os.File
	stdout *os.File
	stderr *os.File
	// control carries the Spec to the child's side. Closing it ends the child.
	control *os.File
}

// openStreams makes pipes for the standard streams, and the control connection with openControl.
func openStreams(openControl func() (parent, child *os.File, err error)) (parent, child streams, err error) {
	var stdinErr, stdoutErr, stderrErr, controlErr error
	child.stdin, parent.stdin, stdinErr = os.Pipe()
	parent.stdout, child.stdout, stdoutErr = os.Pipe()
	parent.stderr, child.stderr, stderrErr = os.Pipe()
	parent.control, child.control, controlErr = openControl()
	if err := errors.Join(stdinErr, stdoutErr, stderrErr, controlErr); err != nil {
		parent.close()
		child.close()
		return streams{}, streams{}, err
	}
	return parent, child, nil
}

// pipeToChild makes a pipe that the parent writes and the child reads.
func pipeToChild() (parent, child *os.File, err error) {
	reader, writer, err := os.Pipe()
	return writer, reader, err
}

// close may be called more than once, and on ends that were never opened.
func (s streams) close() {
	s.closeStandard()
	_ = s.control.Close()
}

func (s streams) closeStandard() {
	_ = s.stdin.Close()
	_ = s.stdout.Close()
	_ = s.stderr.Close()
}

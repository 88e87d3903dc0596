//go:build !linux

package runner

import (
	"errors"
	"os"

	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// Sandbox exists only on Linux.
type Sandbox struct{ Listeners []*os.File }

// Start always fails.
func Start(Spec, func(sandbox.Refusal)) (*Sandbox, error) { return nil, errors.New("it needs Linux") }

// Serve is never called, since Start fails. The same goes for the rest of this file.
func (*Sandbox) Serve(*os.File) error  { return errors.ErrUnsupported }
func (*Sandbox) Tell(sandbox.Refusal)  {}
func (*Sandbox) Memory() int64         { return 0 }
func (*Sandbox) End()                  {}
func (*Sandbox) Kill()                 {}
func (*Sandbox) Gone() <-chan struct{} { return nil }
func Refuse(*os.File, error)           {}
func ListeningPorts() []uint16         { return nil }

package process

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// Spawner would run programs in a sandbox, but Windows has none.
type Spawner struct {
	Rules *sandbox.Rules
	Host  Host
}

var errNoSandbox = errors.New("a program cannot be confined on Windows")

// StartSpawner always fails.
func (Local) StartSpawner(_, _ *os.File) error { return errNoSandbox }

// Run always fails.
func (*Spawner) Run(context.Context, Spec, io.Reader, io.Writer, io.Writer) error {
	return errNoSandbox
}

package process

import (
	"context"
	"errors"
	"io"

	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// Spawner would run programs in a sandbox, but Windows has none.
type Spawner struct {
	Rules *sandbox.Rules
}

// Run always fails.
func (*Spawner) Run(context.Context, Spec, io.Reader, io.Writer, io.Writer) error {
	return errors.New("a program cannot be confined on Windows")
}

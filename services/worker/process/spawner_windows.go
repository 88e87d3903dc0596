package process

import (
	"context"
	"errors"
	"io"

	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// Spawner runs programs in a sandbox, of which Windows has none.
type Spawner struct {
	Rules *sandbox.Rules
}

// Run refuses.
func (*Spawner) Run(context.Context, Spec, io.Reader, io.Writer, io.Writer) error {
	return errors.New("a program cannot be confined on Windows")
}

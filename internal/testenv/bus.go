package testenv

import (
	"context"

	"github.com/agentshim/agentshim/pkg/bus"
)

// Bus starts an embedded NATS server with its streams in place. It is closed when the test ends.
func Bus(t T) *bus.Bus {
	b, err := bus.Embed(Dir(t))
	Must(t, err)
	t.Cleanup(b.Close)
	Must(t, b.Prepare(context.Background()))
	return b
}

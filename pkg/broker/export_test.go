package broker

import (
	"context"
	"errors"
)

// Sweep makes one pass of RunSweeper's two frequent loops.
func (b *Broker) Sweep(ctx context.Context) error {
	return errors.Join(newRescuer(b).rescue(ctx), newCleaner(b).deleteExpired(ctx))
}

package daemon

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
)

// watchSignals returns a context that ends with ctx or at the first SIGINT or SIGTERM, and one that ends at the second signal.
// A third signal has its default effect. Calling stop ends both contexts and the watch.
func watchSignals(ctx context.Context) (drain, hurry context.Context, stop func()) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	drain, beginDrain := context.WithCancel(ctx)
	hurry, beginHurry := context.WithCancel(context.WithoutCancel(ctx))
	awaitSignal := func(message string, then func()) {
		select {
		case <-signals:
			slog.Info(message)
			then()
		case <-hurry.Done():
		}
	}
	go func() {
		defer signal.Stop(signals)
		awaitSignal("stopping once the running turns are at their next steps; signal again to stop them now", beginDrain)
		awaitSignal("stopping now", beginHurry)
	}()
	return drain, hurry, func() {
		beginDrain()
		beginHurry()
	}
}

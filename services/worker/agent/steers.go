package agent

import (
	"context"
	"errors"

	"github.com/agentshim/agentshim/pkg/job"
)

var errSteered = errors.New("a message has come")

// Steers are the messages that a caller sends while a turn runs. Its methods are called as Turn.Emit is.
type Steers interface {
	// Take returns those that wait as one prompt, or nil.
	Take() job.Prompt
	// PutBack undoes the last Take, whose prompt the CLI has refused.
	PutBack()
	// OnArrival has wake called, from any goroutine, when another comes. It replaces the last such function.
	OnArrival(wake func())
}

// NextWithSteers calls next to wait for a CLI's output, and meanwhile gives steer each message that comes. Steers may be nil.
func NextWithSteers[Message any](
	ctx context.Context, steers Steers, next func(context.Context) (*Message, error), steer func(context.Context, job.Prompt) error,
) (*Message, error) {
	if steers == nil {
		return next(ctx)
	}
	reading, wake := context.WithCancelCause(ctx)
	defer wake(nil)
	steers.OnArrival(func() { wake(errSteered) })
	if prompt := steers.Take(); prompt != nil {
		if err := steer(ctx, prompt); err != nil {
			return nil, err
		}
		return next(ctx) // The CLI confirms a message at once, so the next one does not wait long.
	}
	message, err := next(reading)
	if errors.Is(err, errSteered) {
		return NextWithSteers(ctx, steers, next, steer)
	}
	return message, err
}

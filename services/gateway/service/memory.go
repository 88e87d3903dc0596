package service

import (
	"context"
	"fmt"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/budget"
)

// A text in a reply is in memory once as it is, and three times as JSON: in the encoder, as the tool's text, and as its structured result.
const replyCopies = 4

// replyBytes returns the memory that texts take until the client has taken the reply.
func replyBytes(texts ...string) int64 {
	var plain, escapes int64
	for _, text := range texts {
		plain += int64(len(text))
		for _, c := range []byte(text) {
			switch {
			case c == '"' || c == '\\' || c == '\n' || c == '\t':
				escapes++
			case c < ' ':
				escapes += int64(len(`u0000`))
			}
		}
	}
	return replyCopies*plain + (replyCopies-1)*escapes
}

// readerBytes returns the memory that streaming a blob of that size takes, which is up to two chunks.
func readerBytes(size int64) int64 { return min(size, 1<<20) }

// reserving returns what read returns, and keeps what read has reserved until the call ends. See budget.Run for what read must do.
func reserving[T any](ctx context.Context, read func(*budget.Reservation) (T, error)) (T, error) {
	var result T
	_, err := budget.Run(ctx, func(memory *budget.Reservation) (err error) {
		result, err = read(memory)
		return err
	})
	return result, err
}

// unreadable returns the error for stored bytes that a call could not get: as busy if it had no memory for them, or else as store_error.
func unreadable(cause error, format string, args ...any) *job.Error {
	failure := job.AsError(cause, job.StoreError)
	return job.Errorf(failure.Code, "%s cannot be read now: %s", fmt.Sprintf(format, args...), failure.Detail)
}

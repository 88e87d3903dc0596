package bus

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/agentshim/agentshim/pkg/blob/natsblob"
)

// These are codes of NATS's server/errors.json for which the client has no name.
const (
	codeAccountFull      = 10002
	codeServerFull       = 10023
	codeTooManyStreams   = 10027
	codeStreamFailed     = 10051
	codeSubjectsOverlap  = 10065
	codeNotClustered     = 10074
	codeMaxBytesRequired = 10113
	codeNoLimits         = 10120
)

var (
	// ErrUnfit means that NATS cannot be used as it is set up, so waiting will not help.
	ErrUnfit = errors.New("cannot use this NATS")
	// ErrStoppedWriting means that a write to NATS's disk has failed. NATS then drops all others until it is restarted.
	ErrStoppedWriting = errors.New("NATS has stopped writing, most likely since its disk was full: make room there, then restart NATS")
	// ErrDiskFull is ErrStoppedWriting for an embedded server, which we restart ourselves.
	ErrDiskFull = errors.New("the disk with the conversations is full: make room there, or reset those that are no longer needed")
)

func codeOf(err error) jetstream.ErrorCode {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.ErrorCode
	}
	return 0
}

// CheckWrites fails if a stream has stopped writing. NATS does not answer a write to such a stream, and its info shows nothing,
// but a purge gives the error. So this purges a subject that has no messages.
func (b *Bus) CheckWrites(ctx context.Context) error {
	if err := b.purgeNothing(ctx, b.bytes, natsblob.Subject("none")); err != nil {
		return err
	}
	return b.purgeNothing(ctx, b.work, workSubject("none", "none"))
}

func (b *Bus) purgeNothing(ctx context.Context, stream jetstream.Stream, emptySubject string) error {
	if stream.CachedInfo().Config.Replicas > 1 {
		return nil // a replica that cannot write steps down, and a stream with no leader answers nothing
	}
	return b.explainPurge(stream.Purge(ctx, jetstream.WithPurgeSubject(emptySubject)))
}

func (b *Bus) explainPurge(err error) error {
	switch {
	case codeOf(err) != codeStreamFailed:
		return err
	case b.IsEmbedded():
		return fmt.Errorf("%w (%w)", ErrDiskFull, err)
	}
	return fmt.Errorf("%w (%w)", ErrStoppedWriting, err)
}

// explainWrite finds the cause of a write that has failed.
func (b *Bus) explainWrite(ctx context.Context, err error) error {
	if code := codeOf(err); code == codeServerFull || code == codeAccountFull {
		return fmt.Errorf("NATS is full: reset conversations that are no longer needed, or give it more room and restart it (%w)", err)
	}
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	if cause := b.CheckWrites(ctx); codeOf(cause) == codeStreamFailed {
		return cause
	}
	return fmt.Errorf("write to NATS: %w", err)
}

// setUpRemedy says what to change if a stream can never be opened. It returns "" for a failure that may pass, as a cluster's election does.
func (b *Bus) setUpRemedy(err error) string {
	hasJetStream, _ := b.conn.ConnectedServerJetStream()
	unanswered := errors.Is(err, nats.ErrNoResponders) || codeOf(err) == jetstream.JSErrCodeJetStreamNotEnabled
	switch code := codeOf(err); {
	case unanswered && b.conn.IsConnected() && !hasJetStream:
		return "JetStream is off; start nats-server with --jetstream"
	case code == jetstream.JSErrCodeJetStreamNotEnabledForAccount:
		return "JetStream is off for this account; turn it on in the server's configuration"
	case code == codeNotClustered:
		return "it is a single server; set SHIM_NATS_REPLICAS=1"
	case code == codeTooManyStreams, code == codeSubjectsOverlap, code == codeMaxBytesRequired, code == codeNoLimits:
		return "its account has to allow two streams of any size, on the subjects agentshim.>"
	case errors.Is(b.conn.LastError(), nats.ErrPermissionViolation):
		return "its user has to be allowed the subjects agentshim.>, $JS.API.>, $JS.ACK.> and _INBOX.>"
	}
	return ""
}

package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/agentshim/agentshim/pkg/blob/natsblob"
)

// storeIDKey is where the blob stream's metadata has the ID of the store.
const storeIDKey = "agentshim.store_id"

// streams creates the two JetStream streams, for work and for blobs, and checks their health.
type streams struct {
	js       jetstream.JetStream
	replicas int
	// errStopped is the error for a stream that has stopped writing. Its remedy depends on who runs the server.
	errStopped error

	// work and blobs are set by open.
	work, blobs jetstream.Stream
}

func (s *streams) isOpen() bool { return s.blobs != nil }

func (s *streams) open(ctx context.Context) error {
	if s.js.Conn().MaxPayload() < natsblob.MinPayload {
		return fmt.Errorf("%w: set its max_payload to 1MB or more", ErrMisconfigured)
	}
	work, err := s.ensure(ctx, workStreamConfig())
	if err != nil {
		return err
	}
	blobs, err := s.ensure(ctx, natsblob.StreamConfig())
	if err != nil {
		return err
	}
	s.work = work
	s.blobs = blobs
	return nil
}

// ensure returns a stream, and creates it if it is missing.
func (s *streams) ensure(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	config.Replicas = s.replicas
	stream, err := s.js.Stream(ctx, config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = s.js.CreateStream(ctx, config)
	}
	if err == nil {
		return stream, nil
	}
	if remedy := setUpRemedy(s.js.Conn(), err); remedy != "" {
		return nil, fmt.Errorf("%w: %s (%w)", ErrMisconfigured, remedy, err)
	}
	return nil, fmt.Errorf("open the NATS stream %s: %w", config.Name, err)
}

// setUpRemedy says what to change if a stream can never be opened. It returns "" for a failure that may pass, such as an election.
func setUpRemedy(conn *nats.Conn, err error) string {
	code := codeOf(err)
	hasJetStream, _ := conn.ConnectedServerJetStream()
	unanswered := errors.Is(err, nats.ErrNoResponders) || code == jetstream.JSErrCodeJetStreamNotEnabled
	switch {
	case unanswered && conn.IsConnected() && !hasJetStream:
		return "JetStream is off; start nats-server with --jetstream"
	case code == jetstream.JSErrCodeJetStreamNotEnabledForAccount:
		return "JetStream is off for this account; turn it on in the server's configuration"
	case code == codeNotClustered:
		return "it is a single server; set SHIM_NATS_REPLICAS=1"
	case code == codeTooManyStreams, code == codeSubjectsOverlap, code == codeMaxBytesRequired, code == codeNoLimits:
		return "its account has to allow two streams of any size, on the subjects agentshim.>"
	case errors.Is(conn.LastError(), nats.ErrPermissionViolation):
		return "its user has to be allowed the subjects agentshim.>, $JS.API.>, $JS.ACK.> and _INBOX.>"
	}
	return ""
}

func (s *streams) storeID(ctx context.Context) (string, error) {
	stream, err := s.js.Stream(ctx, natsblob.StreamName)
	if err != nil {
		return "", fmt.Errorf("read the NATS stream %s: %w", natsblob.StreamName, err)
	}
	return stream.CachedInfo().Config.Metadata[storeIDKey], nil
}

func (s *streams) setStoreID(ctx context.Context, id string) error {
	return s.updateBlobs(ctx, func(config *jetstream.StreamConfig) { config.Metadata = map[string]string{storeIDKey: id} })
}

func (s *streams) acceptMovedChunks(ctx context.Context) error {
	return s.updateBlobs(ctx, func(config *jetstream.StreamConfig) {
		if !slices.Contains(config.Subjects, natsblob.MovedSubjects) {
			config.Subjects = append(slices.Clone(config.Subjects), natsblob.MovedSubjects)
		}
	})
}

func (s *streams) updateBlobs(ctx context.Context, edit func(*jetstream.StreamConfig)) error {
	info, err := s.blobs.Info(ctx)
	if err != nil {
		return err
	}
	config := info.Config
	edit(&config)
	_, err = s.js.UpdateStream(ctx, config)
	return err
}

// renumberBlobs creates an empty stream anew, since its first sequence number cannot be changed. The time in microseconds
// is above all that an earlier stream has reached, because none takes a million chunks a second.
func (s *streams) renumberBlobs(ctx context.Context) error {
	info, err := s.blobs.Info(ctx)
	if err != nil {
		return err
	}
	config := info.Config
	isRenumbered := info.State.LastSeq < config.FirstSeq
	if info.State.Msgs > 0 || isRenumbered {
		return nil
	}
	if err := s.js.DeleteStream(ctx, config.Name); err != nil {
		return err
	}
	config.FirstSeq = uint64(time.Now().UnixMicro())
	_, err = s.js.CreateStream(ctx, config)
	return err
}

// checkWrites fails if a stream has stopped writing.
func (s *streams) checkWrites(ctx context.Context) error {
	if err := s.probe(ctx, s.blobs, natsblob.Subject("none")); err != nil {
		return err
	}
	return s.probe(ctx, s.work, workSubject("none", "none"))
}

// probe purges a subject that has no messages. A stream that has stopped writing does not answer writes,
// and its info shows nothing, but it answers a purge with the error.
func (s *streams) probe(ctx context.Context, stream jetstream.Stream, unusedSubject string) error {
	// A replica that cannot write steps down, and a stream without a leader answers nothing.
	if stream.CachedInfo().Config.Replicas > 1 {
		return nil
	}
	return s.purge(ctx, stream, jetstream.WithPurgeSubject(unusedSubject))
}

func (s *streams) purge(ctx context.Context, stream jetstream.Stream, options ...jetstream.StreamPurgeOpt) error {
	err := stream.Purge(ctx, options...)
	if codeOf(err) == codeStreamFailed {
		return fmt.Errorf("%w (%w)", s.errStopped, err)
	}
	return err
}

// Package bus is everything that travels on NATS: the work queues, messages to one worker,
// news of jobs, and stored bytes. It decides nothing. Any message but a stored one may be lost
// or repeated, and the broker is built to stand that.
package bus

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/agentshim/agentshim/pkg/blob/natsblob"
	"github.com/agentshim/agentshim/pkg/config"
)

const (
	workStream  = "AGENTSHIM_WORK"
	bytesStream = "AGENTSHIM_BYTES"
	storeIDKey  = "agentshim.store_id"
)

// Bus is one connection to NATS, safe for concurrent use.
type Bus struct {
	conn *nats.Conn
	js   jetstream.JetStream
	// bytes and work are set by Prepare.
	bytes, work jetstream.Stream
	replicas    int
	// embedded is nil for a server in another process.
	embedded *embedded

	mu sync.Mutex
	// reconnected is closed and replaced at each reconnect.
	reconnected chan struct{}
}

// Remote says how to reach a NATS server or cluster.
type Remote struct {
	// URL is one or more addresses with commas between; each may hold a user and password.
	URL string
	// CredentialsFile and CAFile are optional.
	CredentialsFile, CAFile string
	Replicas                int
}

// RemoteOf returns the NATS that the settings name.
func RemoteOf(settings *config.Settings) Remote {
	return Remote{URL: settings.NATSURL, CredentialsFile: settings.NATSCredentials, CAFile: settings.NATSCA, Replicas: int(settings.NATSReplicas)}
}

// Connect connects once. After that the connection mends itself for ever.
func Connect(remote Remote) (*Bus, error) {
	options, err := remote.fileOptions()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnfit, err)
	}
	b, err := connect(remote.URL, remote.Replicas, options...)
	if _, malformed := errors.AsType[*url.Error](err); malformed { // its text would quote the password
		return nil, fmt.Errorf("%w: SHIM_NATS_URL is not like nats://user:password@host:4222", ErrUnfit)
	}
	if errors.Is(err, nats.ErrAuthorization) {
		return nil, fmt.Errorf("%w: %w; correct the user and password in SHIM_NATS_URL", ErrUnfit, err)
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, fmt.Errorf("%w: %w; set SHIM_NATS_CA to the certificate that signed the server's", ErrUnfit, err)
	}
	return b, err
}

// fileOptions tries the files, since the client's errors about them cannot be told from those of a server that is not up yet.
func (r Remote) fileOptions() ([]nats.Option, error) {
	var options []nats.Option
	var tried nats.Options
	if r.CredentialsFile != "" {
		credentials := nats.UserCredentials(r.CredentialsFile)
		err := credentials(&tried)
		if err == nil {
			_, err = tried.SignatureCB([]byte("nonce"))
		}
		if err != nil {
			return nil, fmt.Errorf("%w; set SHIM_NATS_CREDS to a user's .creds file", err)
		}
		options = append(options, credentials)
	}
	if r.CAFile != "" {
		authority := nats.RootCAs(r.CAFile)
		if err := authority(&tried); err != nil {
			return nil, fmt.Errorf("%w; set SHIM_NATS_CA to a certificate in PEM form", err)
		}
		options = append(options, authority)
	}
	return options, nil
}

func connect(address string, replicas int, options ...nats.Option) (*Bus, error) {
	b := &Bus{replicas: replicas, reconnected: make(chan struct{})}
	options = append(options,
		nats.Name("agentshim"), nats.MaxReconnects(-1), nats.ReconnectWait(250*time.Millisecond),
		nats.PingInterval(5*time.Second), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectHandler(b.onReconnect),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			slog.Warn("NATS reports an error", "error", err)
		}))
	var err error
	if b.conn, err = nats.Connect(address, options...); err != nil {
		return nil, fmt.Errorf("reach NATS: %w", err)
	}
	if b.js, err = jetstream.New(b.conn); err != nil {
		b.conn.Close()
		return nil, err
	}
	return b, nil
}

func (b *Bus) onReconnect(*nats.Conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.reconnected)
	b.reconnected = make(chan struct{})
}

// Reconnected returns a channel that closes at the next reconnect, when news may have been missed.
func (b *Bus) Reconnected() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.reconnected
}

// Prepare creates the streams that are missing. It must succeed before the Bus is used.
// An existing stream is left as the operator has tuned it.
func (b *Bus) Prepare(ctx context.Context) error {
	if b.IsEmbedded() && b.bytes != nil {
		return nil // the streams are in use already
	}
	if b.conn.MaxPayload() < natsblob.MinPayload {
		return fmt.Errorf("%w: set its max_payload to 1MB or more", ErrUnfit)
	}
	work, err := b.ensureStream(ctx, jetstream.StreamConfig{
		Name: workStream, Subjects: []string{workSubject("*", "*")}, Retention: jetstream.WorkQueuePolicy,
		// A job that is published again while it still waits keeps its place, and counts once.
		MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, DiscardNewPerSubject: true,
		MaxAge: 2 * time.Hour,
	})
	if err != nil {
		return err
	}
	bytes, err := b.ensureStream(ctx, jetstream.StreamConfig{
		Name: bytesStream, Subjects: []string{natsblob.Subject("*")}, Discard: jetstream.DiscardNew,
	})
	if err != nil {
		return err
	}
	b.work = work
	b.bytes = bytes
	if b.IsEmbedded() {
		b.startMending()
	}
	return nil
}

func (b *Bus) ensureStream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	config.Replicas = b.replicas
	stream, err := b.js.Stream(ctx, config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = b.js.CreateStream(ctx, config)
	}
	if err == nil {
		return stream, nil
	}
	if remedy := b.setUpRemedy(err); remedy != "" {
		return nil, fmt.Errorf("%w: %s (%w)", ErrUnfit, remedy, err)
	}
	return nil, fmt.Errorf("open the NATS stream %s: %w", config.Name, err)
}

// StoreID returns the ID of the store whose bytes this bus holds, or "" if none has marked it.
func (b *Bus) StoreID(ctx context.Context) (string, error) {
	stream, err := b.js.Stream(ctx, bytesStream)
	if err != nil {
		return "", fmt.Errorf("read the NATS stream %s: %w", bytesStream, err)
	}
	return stream.CachedInfo().Config.Metadata[storeIDKey], nil
}

// SetStoreID marks the bus as holding the bytes of that store.
func (b *Bus) SetStoreID(ctx context.Context, id string) error {
	config := b.bytes.CachedInfo().Config
	config.Metadata = map[string]string{storeIDKey: id}
	_, err := b.js.UpdateStream(ctx, config)
	return err
}

// Close sends what is buffered, disconnects, and stops an embedded server.
func (b *Bus) Close() {
	b.conn.Close()
	if b.IsEmbedded() {
		b.embedded.close()
	}
}

// IsEmbedded reports whether the server runs in this process, which is then its only client.
func (b *Bus) IsEmbedded() bool { return b.embedded != nil }

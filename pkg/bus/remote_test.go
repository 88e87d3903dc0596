package bus

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/agentshim/agentshim/pkg/blob"
)

// startServer starts a NATS server on a free loopback port, and returns its URL.
func startServer(t *testing.T, options *server.Options) string {
	t.Helper()
	options.Host = "127.0.0.1"
	options.Port = server.RANDOM_PORT
	options.StoreDir = t.TempDir()
	options.NoSigs = true
	started, err := server.NewServer(options)
	must(t, err)
	started.Start()
	t.Cleanup(func() {
		started.Shutdown()
		started.WaitForShutdown()
	})
	if !started.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	return started.ClientURL()
}

func connectAndPrepare(t *testing.T, remote Remote) (*Bus, error) {
	b, err := Connect(remote)
	if err != nil {
		return nil, err
	}
	t.Cleanup(b.Close)
	return b, b.Prepare(t.Context())
}

func TestAWrongSetUpIsReportedWithItsRemedy(t *testing.T) {
	junk := filepath.Join(t.TempDir(), "junk")
	must(t, os.WriteFile(junk, []byte("junk"), 0o600))
	plain := startServer(t, &server.Options{})
	locked := startServer(t, &server.Options{Username: "user", Password: "right"})

	for remedy, remote := range map[string]Remote{
		"SHIM_NATS_URL is not like":     {URL: "nats://user:secret%zz@127.0.0.1:1"},
		"correct the user and password": {URL: strings.Replace(locked, "//", "//user:secret@", 1)},
		"set SHIM_NATS_CREDS":           {URL: plain, CredentialsFile: junk},
		"set SHIM_NATS_CA":              {URL: plain, CAFile: junk},
		"start nats-server with":        {URL: plain},
		"set its max_payload":           {URL: startServer(t, &server.Options{MaxPayload: 1000})},
		"set SHIM_NATS_REPLICAS=1":      {URL: startServer(t, &server.Options{JetStream: true}), Replicas: 3},
	} {
		_, err := connectAndPrepare(t, remote)
		if !errors.Is(err, ErrMisconfigured) || !strings.Contains(err.Error(), remedy) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q and no password", err, remedy)
		}
	}
}

func TestAFullServerSaysSo(t *testing.T) {
	b, err := connectAndPrepare(t, Remote{URL: startServer(t, &server.Options{JetStream: true, JetStreamMaxStore: 1000}), Replicas: 1})
	must(t, err)
	for range 2 { // The server refuses only the write after the one that crosses its limit.
		_, err = blob.Write(t.Context(), b.Blobs(), "owner", make([]byte, 2000))
	}
	if err == nil || !strings.Contains(err.Error(), "NATS is full") {
		t.Errorf("got %v, want NATS is full", err)
	}
	must(t, b.Blobs().Delete(t.Context(), "owner"))
}

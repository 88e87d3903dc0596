package bus

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Embed runs a NATS server inside this process, with its files in dir and no socket.
func Embed(dir string) (*Bus, error) {
	embedded, err := server.NewServer(&server.Options{
		JetStream: true, StoreDir: dir, SyncAlways: true, DontListen: true, NoSigs: true,
	})
	if err != nil {
		return nil, fmt.Errorf("configure the embedded NATS: %w", err)
	}
	embedded.SetLogger(serverLog{}, false, false)
	embedded.Start()
	stop := func() {
		embedded.Shutdown()
		embedded.WaitForShutdown()
	}
	if !embedded.JetStreamEnabled() || !embedded.ReadyForConnections(time.Minute) {
		stop()
		return nil, fmt.Errorf("the embedded NATS did not start: check that %s is writable", dir)
	}
	b, err := connect("", 1, nats.InProcessServer(embedded))
	if err != nil {
		stop()
		return nil, err
	}
	b.stopServer = stop
	return b, nil
}

// serverLog passes on only what an operator can act on.
type serverLog struct{}

func (serverLog) Noticef(string, ...any) {}
func (serverLog) Debugf(string, ...any)  {}
func (serverLog) Tracef(string, ...any)  {}

func (serverLog) Warnf(format string, args ...any) {
	slog.Warn("embedded NATS", "detail", fmt.Sprintf(format, args...))
}

func (serverLog) Errorf(format string, args ...any) {
	slog.Error("embedded NATS", "detail", fmt.Sprintf(format, args...))
}

func (l serverLog) Fatalf(format string, args ...any) { l.Errorf(format, args...) }

package chaos_test

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
)

// link is a TCP relay that can be made to fail.
type link struct {
	address string
	// down refuses connections. While swallow is above 0, a commit reaches Redis and its answer is lost.
	down    atomic.Bool
	swallow atomic.Int32
	open    sync.Map
}

func newLink(t *testing.T, to string) *link {
	listener, err := net.Listen("tcp", testenv.FreeAddress())
	testenv.Must(t, err)
	l := &link{address: listener.Addr().String()}
	t.Cleanup(func() {
		_ = listener.Close()
		l.cut()
	})
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go l.relay(client, to)
		}
	}()
	return l
}

func (l *link) cut() {
	for conn := range l.open.Range {
		_ = conn.(net.Conn).Close()
	}
}

func (l *link) relay(client net.Conn, to string) {
	defer client.Close()
	l.open.Store(client, true)
	defer l.open.Delete(client)
	server, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	defer server.Close()
	var doomed atomic.Bool
	go func() {
		defer client.Close()
		pump(client, server, func([]byte) bool { return !doomed.Load() })
	}()
	pump(server, client, func(request []byte) bool {
		if bytes.Contains(request, []byte("evalsha")) && l.swallow.Load() > 0 {
			l.swallow.Add(-1)
			doomed.Store(true)
		}
		return !l.down.Load()
	})
}

// pump copies until either side fails, or pass refuses a piece.
func pump(to, from net.Conn, pass func([]byte) bool) {
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err != nil || !pass(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

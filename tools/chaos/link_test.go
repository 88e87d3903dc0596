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
	// down closes each connection as soon as its client sends anything.
	down atomic.Bool
	// repliesToLose is the number of commits that will reach Redis, and whose replies will not come back.
	repliesToLose atomic.Int32
	// clients is the set of open connections.
	clients sync.Map
}

func newLink(t *testing.T, serverAddress string) *link {
	listener, err := net.Listen("tcp", testenv.FreeAddress())
	testenv.Must(t, err)
	l := &link{address: listener.Addr().String()}
	t.Cleanup(func() {
		_ = listener.Close()
		l.closeConnections()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.relay(client, serverAddress)
		}
	}()
	return l
}

func (l *link) closeConnections() {
	for client := range l.clients.Range {
		_ = client.(net.Conn).Close()
	}
}

func (l *link) relay(client net.Conn, serverAddress string) {
	defer client.Close()
	l.clients.Store(client, true)
	defer l.clients.Delete(client)
	server, err := net.Dial("tcp", serverAddress)
	if err != nil {
		return
	}
	defer server.Close()
	var loseReply atomic.Bool
	go func() {
		defer client.Close()
		copyWhile(client, server, func([]byte) bool { return !loseReply.Load() })
	}()
	copyWhile(server, client, func(request []byte) bool {
		isCommit := bytes.Contains(request, []byte("evalsha"))
		if isCommit && l.repliesToLose.Load() > 0 {
			l.repliesToLose.Add(-1)
			loseReply.Store(true)
		}
		return !l.down.Load()
	})
}

// copyWhile copies until either side fails, or until allow refuses what has been read.
func copyWhile(to, from net.Conn, allow func([]byte) bool) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || !allow(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

package testenv

import (
	"net"
	"os"
	"strconv"
	"sync"
)

// ports starts in a range that depends on the process's ID, so that concurrent test binaries seldom try the same ports.
var ports = &portAllocator{last: 10000 + os.Getpid()%20*1000}

// FreeAddress returns a loopback address that nothing listens on, and that no other test process will be given.
// Its port lies below those that the system gives to outgoing connections, so it stays free while its server restarts.
func FreeAddress() string { return ports.next() }

// portAllocator hands out TCP ports. Checking that a port is free is not enough, because another test process could
// pick the same port before the server binds it. So the allocator reserves each port by binding the UDP port
// of the same number until the process exits.
type portAllocator struct {
	mu   sync.Mutex
	last int
	// reservations keeps the sockets from being closed by the garbage collector.
	reservations []net.PacketConn
}

func (a *portAllocator) next() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	for {
		a.last++
		address := "127.0.0.1:" + strconv.Itoa(a.last)
		if a.reserve(address) {
			return address
		}
	}
}

func (a *portAllocator) reserve(address string) bool {
	reservation, err := net.ListenPacket("udp", address)
	if err != nil {
		return false
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		reservation.Close()
		return false
	}
	a.reservations = append(a.reservations, reservation)
	return listener.Close() == nil
}

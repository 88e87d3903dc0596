package chaos_test

import (
	"io"
	"maps"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
)

// journal is the world outside the workspaces. It listens on TCP, since an isolated agent can write no file that outlasts a worker.
// Each connection brings one line. A stand-in sends each command that it is handed, and a command sends its mark and its attempt.
type journal struct {
	t       *testing.T
	address string

	mu sync.Mutex
	// attempts has, by a step's mark, the attempts that have run it.
	attempts map[string][]string
	// furthest has, by a turn's note, the mark of the latest step that a CLI has been handed.
	furthest map[string]string
}

func newJournal(t *testing.T) *journal {
	listener, err := net.Listen("tcp", testenv.FreeAddress())
	testenv.Must(t, err)
	j := &journal{t: t, address: listener.Addr().String(), attempts: map[string][]string{}, furthest: map[string]string{}}
	var serving sync.WaitGroup
	serving.Go(func() { j.serve(listener) })
	t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
	})
	return j
}

// serve takes one connection at a time, which keeps the lines in order.
func (j *journal) serve(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		line, _ := io.ReadAll(conn) // A process that is killed may send nothing.
		j.add(string(line))
		_ = conn.Close()
	}
}

// add sees that no step runs once a CLI has been handed a later one, since the step has then been saved as finished.
func (j *journal) add(line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if ran, ok := strings.CutPrefix(line, "ran "); ok {
		mark, attempt, _ := strings.Cut(strings.TrimSpace(ran), " ")
		j.attempts[mark] = append(j.attempts[mark], attempt)
		if later := j.furthest[noteOf(mark)]; later > mark {
			j.t.Errorf("run twice: %s ran in the attempts %v, after a CLI had been handed %s", mark, j.attempts[mark], later)
		}
	} else if handed := markPattern.FindStringSubmatch(line); handed != nil {
		mark := handed[1]
		j.furthest[noteOf(mark)] = max(j.furthest[noteOf(mark)], mark)
	}
}

// runs returns the attempts that have run each step, by its mark, once every line that has been sent is in.
func (j *journal) runs() map[string][]string {
	conn, err := net.Dial("tcp", j.address)
	testenv.Must(j.t, err)
	defer conn.Close()
	testenv.Must(j.t, conn.(*net.TCPConn).CloseWrite())
	_, err = io.ReadAll(conn)
	testenv.Must(j.t, err)
	j.mu.Lock()
	defer j.mu.Unlock()
	return maps.Clone(j.attempts)
}

// device returns the path through which bash writes to the journal.
func (j *journal) device() string { return "/dev/tcp/" + strings.Replace(j.address, ":", "/", 1) }

package e2e_test

import (
	"crypto/rand"
	"io"
	"net"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// slowUplink relays a worker's connections to the rig's NATS. While slow is set, it takes about half a MiB a second from the worker.
type slowUplink struct {
	url  string
	slow atomic.Bool
	// sent counts the bytes from the worker.
	sent atomic.Int64
}

func newSlowUplink(t *testing.T, r *rig.Rig) *slowUplink {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	address, err := url.Parse(r.Env["SHIM_NATS_URL"])
	testenv.Must(t, err)
	nats := address.Host
	address.Host = listener.Addr().String()
	link := &slowUplink{url: address.String()}
	link.slow.Store(true)
	go func() {
		for {
			worker, err := listener.Accept()
			if err != nil {
				return
			}
			go link.relay(worker, nats)
		}
	}()
	return link
}

func (l *slowUplink) relay(worker net.Conn, address string) {
	defer worker.Close()
	nats, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer nats.Close()
	go func() { _, _ = io.Copy(worker, nats) }()
	buffer := make([]byte, 32<<10)
	for {
		size, err := worker.Read(buffer)
		if _, writeErr := nats.Write(buffer[:size]); err != nil || writeErr != nil {
			return
		}
		l.sent.Add(int64(size))
		if l.slow.Load() {
			time.Sleep(time.Duration(size) * 2 * time.Microsecond)
		}
	}
}

// beginSlowFirstTurn returns a first turn whose agent has done its work, and whose base will take half a minute to store.
func beginSlowFirstTurn(t *testing.T) (p *splitProject, link *slowUplink, worker *rig.Service, turn <-chan rig.Turn) {
	large := make([]byte, 8<<20)
	_, _ = rand.Read(large)
	p = newSplitProject(t, files{"a": "1\n", "large": string(large)})
	p.rig.Env["SHIM_DRAIN_S"] = "0.1"
	link = newSlowUplink(t, p.rig)
	talk := p.talk(rig.Args{"context_id": "c"})
	worker = p.rig.Worker("claude", rig.Env{"SHIM_NATS_URL": link.url})
	turn = talk.Go("[[note first]] [[shell echo work > a]]")
	testenv.Eventually(t, time.Minute, "the base is being stored", func() bool { return link.sent.Load() > 256<<10 })
	return p, link, worker, turn
}

// wantWorkKept checks that the conversation's next turn stores what the first could not.
func wantWorkKept(t *testing.T, p *splitProject, worker *rig.Service) {
	talk := p.talk(rig.Args{"context_id": "c"})
	talk.Recalls("first")
	worker.Kill()
	p.rig.Worker("claude")
	rig.Contains(t, run(t, talk, "cat a; git status -s").Output, "work\n M a\n")
}

func TestAKillStopsASlowSaveAndLosesNoWork(t *testing.T) {
	p, link, worker, turn := beginSlowFirstTurn(t)
	id := p.client.Jobs(rig.Args{"status": "running"})[0]
	var killed rig.Status
	p.client.Decode("kill_job", rig.Args{"job_id": id}, &killed)
	if killed.Status == "running" || link.sent.Load() > 15<<20 {
		t.Fatalf("after the kill the job is %s, and %d MiB were sent", killed.Status, link.sent.Load()>>20)
	}
	ended := <-turn
	rig.Contains(t, ended.RawError+ended.Hint, "could not be saved", "the next turn stores it")
	rig.Equal(t, ended.ChangedFiles, []string{"a"})
	link.slow.Store(false)
	wantWorkKept(t, p, worker)
}

func TestSlowASaveThatOutlastsTheDrainIsReportedAndLosesNoWork(t *testing.T) {
	p, link, worker, turn := beginSlowFirstTurn(t)
	worker.Stop()
	ended := <-turn
	rig.Contains(t, ended.RawError+ended.Hint, "could not be saved")
	link.slow.Store(false)
	worker.Start()
	wantWorkKept(t, p, worker)
}

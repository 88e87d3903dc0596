package chaos_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/tools/rig"
)

const clients = 12

// turn is one job, as its caller saw it.
type turn struct {
	// note is the conversation's ID and the turn's number in it. The prompt tells the agent to remember it.
	note  string
	jobID string
	// result is the first outcome that the caller was told.
	result rig.Turn
}

// load holds conversations through any gateway, as careful clients would: they retry with a request_id.
type load struct {
	t        *testing.T
	gateways []*rig.Service
	accepted atomic.Int64
	stopping atomic.Bool
	running  sync.WaitGroup

	mu sync.Mutex
	// conversations holds the turns of each conversation that has been held to its end.
	conversations [][]turn
}

func startLoad(t *testing.T, gateways []*rig.Service, seed uint64) *load {
	l := &load{t: t, gateways: gateways}
	for number := range clients {
		random := rand.New(rand.NewPCG(seed, uint64(number)))
		l.running.Go(func() {
			for round := 0; !l.stopping.Load() && !t.Failed(); round++ {
				l.converse(random, fmt.Sprintf("c%d.%d", number, round))
			}
		})
	}
	return l
}

// stop waits until each client has finished its present conversation.
func (l *load) stop() {
	l.stopping.Store(true)
	l.running.Wait()
}

// converse sends a conversation's messages in small bursts, so that some of them wait behind others.
func (l *load) converse(random *rand.Rand, contextID string) {
	var turns []turn
	for range 1 + random.IntN(6) {
		burstStart := len(turns)
		for range 1 + random.IntN(3) {
			note := fmt.Sprintf("%s/%03d", contextID, len(turns))
			jobID := l.submit(contextID, note, random.IntN(40))
			if jobID == "" {
				return
			}
			turns = append(turns, turn{note: note, jobID: jobID})
			l.accepted.Add(1)
		}
		for i := burstStart; i < len(turns); i++ {
			turns[i].result = l.outcome(turns[i].jobID)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conversations = append(l.conversations, turns)
}

// submit returns the ID of a message's job, or "" if the test has failed for want of one.
func (l *load) submit(contextID, note string, thinkingMS int) string {
	text := fmt.Sprintf("[[note %s]] [[recall]] [[wait %dms]]", note, thinkingMS)
	args := rig.Args{"agent": "claude", "context_id": contextID, "request_id": note, "text": text, "wait_s": 0}
	return callUntil(l, "send_message", args, isConfirmed).JobID
}

// isConfirmed reports whether a reply names a job that is sure to exist. One that may not comes with a hint that says so.
func isConfirmed(reply rig.Turn) bool {
	return reply.JobID != "" && !strings.Contains(reply.Hint, "not confirmed")
}

func (l *load) reset(contextID string) {
	callUntil(l, "reset_session", rig.Args{"agent": "claude", "context_id": contextID}, func(any) bool { return true })
}

// outcome waits for a job to end.
func (l *load) outcome(jobID string) rig.Turn {
	type waited struct{ Done []rig.Turn }
	args := rig.Args{"job_ids": []string{jobID}, "wait_s": 2}
	reply := callUntil(l, "wait_for_jobs", args, func(reply waited) bool { return len(reply.Done) == 1 })
	if len(reply.Done) == 0 {
		return rig.Turn{}
	}
	return reply.Done[0]
}

// callUntil tries one gateway after another until it accepts a reply. If none comes, it fails the test and returns a zero reply.
func callUntil[Reply any](l *load, tool string, args rig.Args, accept func(Reply) bool) Reply {
	var none, reply Reply
	deadline := time.Now().Add(3 * time.Minute)
	for i := rand.IntN(len(l.gateways)); time.Now().Before(deadline); i++ {
		gateway := client.Client{
			URL:   l.gateways[i%len(l.gateways)].URL,
			HTTP:  &http.Client{Timeout: 4 * time.Second},
			Token: func(context.Context) (string, error) { return rig.Token, nil },
		}
		reply = none
		if gateway.Call(context.Background(), tool, args, &reply) == nil && accept(reply) {
			return reply
		}
		time.Sleep(50 * time.Millisecond)
	}
	l.t.Errorf("no outcome: %s %v never got through, and last gave %+v", tool, args, reply)
	return none
}

package chaos_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/tools/rig"
)

const clients = 12

// turn is one job, as its caller saw it.
type turn struct {
	script
	jobID string
	// result is the first outcome that the caller was told.
	result rig.Turn
}

// conversation is one that gets no more messages, or else a one-shot job.
type conversation struct {
	id        string
	isOneShot bool
	turns     []turn
	// log has the lines of the workspace's file "log" at the end.
	log []string
}

// load holds conversations and runs one-shot jobs through any gateway, as careful clients would: they retry with a request_id.
type load struct {
	t        *testing.T
	gateways []*rig.Service
	repo     string
	accepted atomic.Int64
	ended    tally
	stopping atomic.Bool
	running  sync.WaitGroup

	mu            sync.Mutex
	conversations []conversation
}

func startLoad(t *testing.T, d *deployment, seed uint64) *load {
	l := &load{t: t, gateways: d.gateways, repo: d.remote.url()}
	for number := range clients {
		random := rand.New(rand.NewPCG(seed, uint64(number)))
		l.running.Go(func() {
			for round := 0; !l.stopping.Load() && !t.Failed(); round++ {
				hold := pick(random, []func(*rand.Rand, string){l.converse, l.converse, l.ask, l.discuss, l.discuss})
				hold(random, fmt.Sprintf("c%d.%d", number, round))
			}
		})
	}
	return l
}

// stop waits until each client has seen its present jobs end.
func (l *load) stop() {
	l.stopping.Store(true)
	l.running.Wait()
}

// converse sends a conversation's messages in small bursts, so that some of them wait behind others.
func (l *load) converse(random *rand.Rand, contextID string) {
	const stepsPerWrite = 12
	c := conversation{id: contextID}
	for range 1 + random.IntN(6) {
		burstStart := len(c.turns)
		for range 1 + random.IntN(3) {
			s := newScript(random, contextID, len(c.turns), stepsPerWrite)
			args := rig.Args{"agent": "claude", "context_id": contextID, "text": s.prompt + " [[recall]]", "wait_s": 0}
			c.turns = append(c.turns, l.submit("send_message", s, args))
		}
		for i := burstStart; i < len(c.turns); i++ {
			l.await(&c.turns[i])
		}
		if l.t.Failed() {
			return
		}
		if l.stopping.Load() {
			break
		}
	}
	if slices.ContainsFunc(c.turns, func(t turn) bool { return isSaved(t.result) && len(t.logged) > 0 }) {
		c.log = l.readLog(contextID)
	}
	l.keep(c)
}

// ask runs a one-shot job, in an empty workspace or on the repository. The workspace ends with the job, so a last step shows its log.
func (l *load) ask(random *rand.Rand, name string) {
	const stepsPerWrite = 3
	s := newScript(random, name, 0, stepsPerWrite)
	args := rig.Args{"prompt": s.prompt + " [[shell cat log 2>/dev/null]]"}
	if random.IntN(3) == 0 {
		args["repo"] = l.repo
	}
	only := l.submit("ask_claude", s, args)
	l.await(&only)
	c := conversation{id: name, isOneShot: true, turns: []turn{only}}
	if isSaved(only.result) {
		c.log = strings.Fields(strings.TrimPrefix(only.result.Output, "ok"))
	}
	l.keep(c)
}

// submit returns a turn whose job is sure to exist, unless the test has failed for want of one.
func (l *load) submit(tool string, s script, args rig.Args) turn {
	args["request_id"] = s.note
	accepted := callUntil(l, tool, args, isConfirmed)
	l.accepted.Add(1)
	return turn{script: s, jobID: accepted.JobID}
}

func (l *load) await(t *turn) {
	if t.jobID != "" {
		t.result = l.outcome(t.jobID)
		l.ended.add(t.note, t.result)
	}
}

func (l *load) readLog(contextID string) []string {
	args := rig.Args{"agent": "claude", "context_id": contextID, "path": "log"}
	return strings.Fields(callUntil(l, "read_file", args, func(api.TextPage) bool { return true }).Text)
}

func (l *load) keep(c conversation) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conversations = append(l.conversations, c)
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

// callUntil calls as the owner until it accepts a reply. If none comes, it fails the test and returns a zero reply.
func callUntil[Reply any](l *load, tool string, args rig.Args, accept func(Reply) bool) Reply {
	var none, reply Reply
	err := l.tryGateways(rig.Token, func(call toolCaller) error {
		reply = none
		err := call(tool, args, &reply)
		if err == nil && !accept(reply) {
			return fmt.Errorf("the last reply was %+v", reply)
		}
		return err
	})
	if err != nil {
		l.t.Errorf("no outcome: %s %v never got through: %v", tool, args, err)
		return none
	}
	return reply
}

// toolCaller calls a tool of one gateway.
type toolCaller func(tool string, args rig.Args, reply any) error

// tryGateways gives try one gateway after another, until it succeeds or minutes have passed.
func (l *load) tryGateways(token string, try func(toolCaller) error) error {
	deadline := time.Now().Add(3 * time.Minute)
	for i := rand.IntN(len(l.gateways)); ; i++ {
		gateway := client.Client{
			URL:   l.gateways[i%len(l.gateways)].URL,
			HTTP:  &http.Client{Timeout: 4 * time.Second},
			Token: func(context.Context) (string, error) { return token, nil },
		}
		err := try(func(tool string, args rig.Args, reply any) error {
			return gateway.Call(context.Background(), tool, args, reply)
		})
		if err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
}

package chaos_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// turn is one job, as its caller saw it.
type turn struct {
	// note is the context's name and the turn's number in it.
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
	mu       sync.Mutex
	contexts [][]*turn
}

// call tries one gateway after another until done says so.
func (l *load) call(tool string, args rig.Args, into any, done func() bool) bool {
	for deadline, i := time.Now().Add(3*time.Minute), rand.IntN(len(l.gateways)); time.Now().Before(deadline); i++ {
		c := client.Client{
			URL: l.gateways[i%len(l.gateways)].URL, HTTP: &http.Client{Timeout: 4 * time.Second},
			Token: func(context.Context) (string, error) { return rig.Token, nil },
		}
		if c.Call(context.Background(), tool, args, into) == nil && done() {
			return true
		}
		time.Sleep(50 * time.Millisecond)
	}
	l.t.Errorf("no outcome: %s %v never got through, and last gave %+v", tool, args, into)
	return false
}

// run keeps conversations going until enough says so.
func (l *load) run(clients int, seed uint64, enough func() bool) {
	var running sync.WaitGroup
	defer running.Wait()
	for c := range clients {
		running.Go(func() {
			random := rand.New(rand.NewPCG(seed, uint64(c)))
			for number := 0; !enough() && !l.t.Failed(); number++ {
				l.converse(random, fmt.Sprintf("c%d.%d", c, number))
			}
		})
	}
}

func (l *load) converse(random *rand.Rand, name string) {
	var turns []*turn
	for range 1 + random.IntN(6) {
		first := len(turns)
		for range 1 + random.IntN(3) { // some wait behind others
			t := &turn{note: fmt.Sprintf("%s/%03d", name, len(turns))}
			text := fmt.Sprintf("[[note %s]] [[recall]] [[wait %dms]]", t.note, random.IntN(40))
			var accepted rig.Turn
			// A job that the store has not confirmed comes with a hint that says so.
			if !l.call("send_message", rig.Args{"agent": "claude", "context_id": name, "request_id": t.note, "text": text, "wait_s": 0}, &accepted,
				func() bool { return accepted.JobID != "" && !strings.Contains(accepted.Hint, "not confirmed") }) {
				return
			}
			t.jobID, turns = accepted.JobID, append(turns, t)
			l.accepted.Add(1)
		}
		for _, t := range turns[first:] {
			t.result = l.outcome(t.jobID)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.contexts = append(l.contexts, turns)
}

func (l *load) outcome(jobID string) rig.Turn {
	var waited struct{ Done []rig.Turn }
	if !l.call("wait_for_jobs", rig.Args{"job_ids": []string{jobID}, "wait_s": 2}, &waited, func() bool { return len(waited.Done) == 1 }) {
		return rig.Turn{}
	}
	return waited.Done[0]
}

// check holds what the callers were told against the stand-ins' journal, and against the store as it is now.
func (l *load) check(journal string) (outcomes map[string]int) {
	content, err := os.ReadFile(journal)
	testenv.Must(l.t, err)
	runs := map[string]int{}
	last := map[string]string{}
	for _, found := range regexp.MustCompile(`note ((\S+)/\d+)`).FindAllStringSubmatch(string(content), -1) {
		note := found[1]
		name := found[2]
		runs[note]++
		if runs[note] > 1 {
			l.t.Errorf("run twice: %s", note)
		} else if note < last[name] {
			l.t.Errorf("out of order: %s after %s", note, last[name])
		}
		last[name] = note
	}
	outcomes = map[string]int{}
	for _, turns := range l.contexts {
		var saved []string
		for _, t := range turns {
			code, _, _ := strings.Cut(t.result.RawError, ":")
			outcomes[strings.TrimSpace(t.result.State+" "+code)]++
			if now := l.outcome(t.jobID); now.State != t.result.State || now.RawError != t.result.RawError {
				l.t.Errorf("two outcomes: %s was %+v, and is %+v", t.note, t.result, now)
			}
			if t.result.State != "completed" {
				continue
			}
			if i := slices.IndexFunc(append(saved, t.note), func(note string) bool { return !strings.Contains(t.result.Output, note) }); i >= 0 || runs[t.note] == 0 {
				l.t.Errorf("forgotten: %s comes after %v, and answered %q", t.note, saved, t.result.Output)
			}
			if t.result.RawError == "" {
				saved = append(saved, t.note)
			}
		}
	}
	return outcomes
}

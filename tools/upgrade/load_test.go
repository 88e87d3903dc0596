package upgrade_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

const clients = 8

// load holds conversations through all gateways, and fails the test if a turn fails, runs twice or is forgotten.
type load struct {
	t        *testing.T
	gateways []*rig.Service
	// shortRepo is the repository of the short conversations, or "" for the worker's default folder.
	shortRepo string
	// completed counts each client's turns.
	completed [clients]atomic.Int64
	stopping  atomic.Bool
	running   sync.WaitGroup
}

// startLoad starts the clients. Two of them have their lasting conversation in a folder under sharedRoot, if that is set,
// and the others in a clone of repoURL.
func startLoad(t *testing.T, gateways []*rig.Service, sharedRoot, shortRepo string) *load {
	l := &load{t: t, gateways: gateways, shortRepo: shortRepo}
	t.Cleanup(func() { l.stop() })
	for number := range clients {
		lasting := &conversation{id: fmt.Sprint("lasting-", number), repo: repoURL}
		if number < 2 && sharedRoot != "" {
			lasting.repo = ""
			lasting.directory = filepath.Join(sharedRoot, lasting.id)
			testenv.Must(t, os.Mkdir(lasting.directory, 0o755))
		}
		l.running.Go(func() { l.runClient(number, lasting) })
	}
	return l
}

// awaitProgress waits until every client has completed a few more turns.
func (l *load) awaitProgress() {
	var targets [clients]int64
	for number := range clients {
		targets[number] = l.completed[number].Load() + 4
	}
	for number, target := range targets {
		testenv.Eventually(l.t, 3*time.Minute, "each client goes on", func() bool {
			return l.t.Failed() || l.completed[number].Load() >= target
		})
	}
	if l.t.Failed() {
		l.t.FailNow()
	}
}

// stop waits for the clients' last turns, and returns how many have completed in all.
func (l *load) stop() int64 {
	l.stopping.Store(true)
	l.running.Wait()
	var total int64
	for number := range clients {
		total += l.completed[number].Load()
	}
	return total
}

// runClient alternates between a conversation that lasts through the upgrade, and short ones that begin at every stage of it.
func (l *load) runClient(number int, lasting *conversation) {
	for round := 0; ; round++ {
		short := &conversation{id: fmt.Sprintf("short-%d-%d", number, round), repo: l.shortRepo}
		for _, c := range []*conversation{lasting, short, lasting, short} {
			if l.stopping.Load() || l.t.Failed() {
				return
			}
			if err := l.takeTurn(c); err != nil {
				l.t.Errorf("turn %d of %s: %v", len(c.notes), c.id, err)
				return
			}
			l.completed[number].Add(1)
		}
	}
}

// takeTurn sends a message through one gateway, then retries it through the next, which may be of the other version.
func (l *load) takeTurn(c *conversation) error {
	args, wantOutput := c.nextMessage()
	args["wait_s"] = 0
	accepted, err := l.send(len(c.notes), args)
	if err != nil {
		return err
	}
	delete(args, "wait_s")
	turn, err := l.send(len(c.notes)+1, args)
	for err == nil && turn.State == "running" { // the gateway is stopping
		turn, err = l.send(len(c.notes), args)
	}
	switch {
	case err != nil:
		return err
	case turn.State != "completed" || turn.RawError != "":
		return fmt.Errorf("it ended %s: %s", turn.State, turn.RawError)
	case turn.JobID != accepted.JobID || turn.Turn != len(c.notes):
		return fmt.Errorf("the retry of job %s gave job %s, as turn %d", accepted.JobID, turn.JobID, turn.Turn)
	case !strings.HasSuffix(turn.Output, wantOutput):
		return fmt.Errorf("it answered %q, want %q", turn.Output, wantOutput)
	}
	return nil
}

// send calls send_message. It moves on to the next gateway only while one cannot be reached.
func (l *load) send(firstGateway int, args rig.Args) (rig.Turn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	for i := firstGateway; ; i++ {
		gateway := client.Client{
			URL:   l.gateways[i%len(l.gateways)].URL,
			HTTP:  http.DefaultClient,
			Token: func(context.Context) (string, error) { return rig.Token, nil },
		}
		var turn rig.Turn
		err := gateway.Call(ctx, "send_message", args, &turn)
		if !isUnreachable(err) || ctx.Err() != nil {
			return turn, err
		}
	}
}

// isUnreachable reports whether the gateway is down or still starting. A load balancer would not have chosen it.
func isUnreachable(err error) bool {
	_, isTransportError := errors.AsType[*url.Error](err)
	return isTransportError || err != nil && strings.Contains(err.Error(), `"status":"starting"`)
}

// conversation is what a client expects a conversation to remember.
type conversation struct {
	id string
	// At most one of repo and directory is set.
	repo      string
	directory string
	notes     []string
}

// nextMessage returns the arguments of the next turn, and the end of its answer.
// Each turn leaves a note in the transcript and in a file. Odd turns show the transcript's notes, and even ones the file's.
func (c *conversation) nextMessage() (args rig.Args, wantOutput string) {
	note := fmt.Sprint("n", len(c.notes)+1)
	c.notes = append(c.notes, note)
	text := "[[note " + note + "]] [[wait 20ms]] " + shell("echo "+note+" >> "+c.id+".txt; echo file: $(cat "+c.id+".txt)")
	wantOutput = "file: " + strings.Join(c.notes, " ")
	if len(c.notes)%2 == 1 {
		text += " [[recall]]"
		wantOutput = "You told me: " + strings.Join(c.notes, ", ")
	}
	args = rig.Args{"agent": "claude", "context_id": c.id, "request_id": c.id + "/" + note, "text": text}
	if c.directory != "" {
		args["working_directory"] = c.directory
	}
	if c.repo != "" {
		args["repo"] = c.repo
	}
	return args, wantOutput
}

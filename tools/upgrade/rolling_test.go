package upgrade_test

import (
	"slices"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// newSplitRig returns a rig with Redis, NATS and a repository, whose jobs are soon offered again.
func newSplitRig(t *testing.T, dir string) *rig.Rig {
	testenv.Commit(t, repoDir(dir), map[string]string{"README": "first\n"})
	r := newRig(t, dir).Split()
	r.Env["SHIM_LEASE_S"] = "4"
	r.Env["SHIM_LOG_LEVEL"] = "warn"
	return r
}

// upgrade replaces a released process with today's, as a new pod with a new disk.
func upgrade(t *testing.T, service *rig.Service) {
	rig.Equal(t, service.Stop(), 0)
	service.LoseDisk()
	service.Path = rig.Binary(t)
	service.Start()
}

func TestSlowARollingUpgradeUnderLoadFailsNoTurn(t *testing.T) {
	gatewaysFirst := func(gateways, workers []*rig.Service) []*rig.Service { return slices.Concat(gateways, workers) }
	workersFirst := func(gateways, workers []*rig.Service) []*rig.Service { return slices.Concat(workers, gateways) }
	mixed := func(gateways, workers []*rig.Service) []*rig.Service {
		return []*rig.Service{workers[0], gateways[0], workers[1], gateways[1], workers[2]}
	}
	// A released gateway cannot read a conversation that a new worker has begun on a repository, so only one order begins any.
	tests := map[string]struct {
		order      func(gateways, workers []*rig.Service) []*rig.Service
		shortRepo  string
		hasWorkdir bool
	}{
		"gateways first":          {order: gatewaysFirst, shortRepo: repoURL, hasWorkdir: true},
		"workers first":           {order: workersFirst, hasWorkdir: true},
		"mixed":                   {order: mixed, hasWorkdir: true},
		"mixed, in empty folders": {order: mixed},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			r := newSplitRig(t, testenv.Dir(t))
			r.Env["SHIM_MAX_TURNS"] = "2" // there are more clients than slots, so conversations move between the workers
			var sharedRoot string
			if test.hasWorkdir {
				sharedRoot = testenv.Dir(t)
				r.Env = r.Env.With(rig.Env{"SHIM_WORKDIR": sharedRoot, "SHIM_WORKDIR_SHARED": "true"})
			}
			old := r.Released()
			gateways := []*rig.Service{r.Gateway(old), r.Gateway(old)}
			workers := []*rig.Service{r.Worker("claude", old), r.Worker("claude", old), r.Worker("claude", old)}

			load := startLoad(t, gateways, sharedRoot, test.shortRepo)
			for _, service := range test.order(gateways, workers) {
				load.awaitProgress()
				upgrade(t, service)
			}
			load.awaitProgress()
			t.Logf("%d turns completed", load.stop())
		})
	}
}

// The release's sweeper offers such a conversation only to its last worker, and fails the job if that one stays away.
func TestSlowAConversationOutlivesItsNewWorkerBesideTheRelease(t *testing.T) {
	r := newSplitRig(t, testenv.Dir(t))
	r.Env["SHIM_WORKER_WAIT_S"] = "3"
	client := r.Gateway(r.Released()).Client()
	for range 3 {
		r.Gateway(r.Released()) // each has a sweeper
	}
	first := r.Worker("claude")
	var talks []*rig.Conversation
	for range 5 {
		talk := client.Talk("claude")
		talk.Say("[[note a]]")
		talks = append(talks, talk)
	}
	r.Worker("claude")
	// Until a process has been up for half a lease, its sweeper holds back.
	talks[0].Say("[[wait 2s]]")
	rig.Equal(t, first.Stop(), 0)

	var jobIDs []string
	for _, talk := range talks {
		jobIDs = append(jobIDs, talk.Send("[[wait 150ms]] [[recall]]", noWait).JobID)
		client.Talk("claude").Say("[[wait 150ms]]") // so that the jobs fall due at different points of each sweeper's round
	}
	for _, jobID := range jobIDs {
		rig.Equal(t, client.Answer(jobID), "You told me: a")
	}
}

func TestSlowAReleasedWorkerLeavesWhatItCannotRunToANewerOne(t *testing.T) {
	dir := testenv.Dir(t)
	r := newSplitRig(t, dir)
	client := r.Gateway().Client()
	newer := r.Worker("claude")
	talkIn(client, "moved").Say("[[note a]] " + shell("echo kept > file"))
	rig.Equal(t, newer.Stop(), 0)

	released := r.Worker("claude", r.Released())
	talkIn(client, "old").Say(shell("echo second >> README; git commit -qam own"), rig.Args{"repo": repoURL})
	moved := talkIn(client, "moved").Send(shell("cat file"), noWait)
	fork := talkIn(client, "fork").Send("[[recall]]", noWait, rig.Args{"fork_from": "moved"})
	pushed := make(chan error, 1)
	go func() {
		_, err := client.Try(t.Context(), "push_branch", rig.Args{"context_id": "old", "branch": "old", "keep_commits": true})
		pushed <- err
	}()
	testenv.Eventually(t, time.Minute, "the push waits too", func() bool { return len(client.Jobs(rig.Args{})) == 3 })
	// The released worker takes jobs in order, so by the end of this turn it has passed over those three.
	client.Talk("claude").Say("[[wait 1s]]")
	rig.Equal(t, len(client.Jobs(rig.Args{})), 3)

	newer.Start()
	rig.Contains(t, client.Answer(moved.JobID), "kept")
	rig.Equal(t, client.Answer(fork.JobID), "You told me: a")
	rig.Equal(t, released.Stop(), 0) // it ran the last turn, so it is always offered the push first
	testenv.Must(t, <-pushed)
	rig.Equal(t, testenv.Git(t, repoDir(dir), "log", "-1", "--format=%s", "agentshim/old"), "own")
}

// This is the list of docs/formats.md.
func TestSlowWhatAReleasedGatewayCanDoWithANewWorkersConversation(t *testing.T) {
	dir := testenv.Dir(t)
	r := newSplitRig(t, dir)
	old := r.Gateway(r.Released()).Client()
	worker := r.Worker("claude", r.Released())
	talk := talkIn(old, "project")
	talk.Say("[[note a]]", rig.Args{"repo": repoURL})
	upgrade(t, worker)
	turn := talk.Say(shell("echo second >> README"))
	rig.Equal(t, turn.ChangedFiles, []string{"README"})
	firstPush := push(old, "project")
	talk.Say(shell("echo third >> README"))
	rig.Equal(t, testenv.Git(t, repoDir(dir), "rev-parse", push(old, "project")+"^"), firstPush)
	rig.Contains(t, old.ReadAll("read_job", rig.Args{"job_id": turn.JobID, "part": "events"}), "tool_call")
	rig.Equal(t, len(old.Jobs(rig.Args{"context_id": "project"})), 5)

	diff := rig.Args{"job_id": turn.JobID, "part": "diff"}
	file := rig.Args{"context_id": "project", "path": "README"}
	old.Refuses("read_job", diff, "damaged")
	old.Refuses("read_file", file, "damaged")
	talkIn(old, "fork").Send("hi", rig.Args{"fork_from": "project"}).Want(t, "failed", "session_lost")

	// None of that has harmed the conversation.
	upgraded := r.Gateway().Client()
	rig.Contains(t, upgraded.ReadAll("read_job", diff), "+second")
	rig.Equal(t, upgraded.ReadAll("read_file", file), "first\nsecond\nthird\n")
	talkIn(upgraded, "fork").Recalls("a", rig.Args{"fork_from": "project"})
}

func TestSlowTheReleaseLeavesAloneWhatSharesItsBytes(t *testing.T) {
	r := newSplitRig(t, testenv.Dir(t))
	old := r.Gateway(r.Released()).Client()
	client := r.Gateway().Client()
	worker := r.Worker("claude", r.Released())
	source := talkIn(client, "source")
	source.Say("[[note a]] " + shell("echo kept > file"))

	// The released worker could not end its turn in a conversation that has been forked meanwhile.
	running := startEndlessTurn(t, source)
	talkIn(client, "fork").Send("hi", rig.Args{"fork_from": "source"}).Want(t, "failed", "busy")
	client.Call("kill_job", rig.Args{"job_id": running})

	// It does not run what has been forked, and its sweeper deletes none of it.
	forked := talkIn(client, "fork").Send("[[recall]]", noWait, rig.Args{"fork_from": "source"})
	next := source.Send("[[note b]]", noWait)
	client.Talk("claude").Say("[[wait 1s]]")
	rig.Equal(t, len(client.Jobs(rig.Args{})), 2)
	upgrade(t, worker)
	rig.Equal(t, client.Answer(forked.JobID), "You told me: a")
	client.Answer(next.JobID)
	talkIn(client, "base").Say(shell("echo second >> README"), rig.Args{"repo": repoURL})

	const refusal = "a newer agentshim wrote this record"
	for _, contextID := range []string{"source", "fork", "base"} {
		old.Refuses("reset_session", rig.Args{"agent": "claude", "context_id": contextID}, refusal)
		rig.Contains(t, talkIn(old, contextID).Send("hi").RawError, refusal)
	}
	client.Call("reset_session", rig.Args{"context_id": "source"})
	upgrade(t, worker)
	rig.Contains(t, talkIn(client, "fork").Say(shell("cat file")).Output, "kept")
	rig.Contains(t, talkIn(client, "base").Say(shell("cat README")).Output, "first\nsecond")
}

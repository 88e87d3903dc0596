package adapters_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/services/worker/process"
	"github.com/agentshim/agentshim/tools/rig"
)

// longTurn is a turn of numbered steps, whose test breaks things while it runs.
type longTurn struct {
	*rig.Effects
	t     *testing.T
	r     *rig.Rig
	talk  *rig.Conversation
	jobID string
}

func newLongTurn(t *testing.T, r *rig.Rig, agent string, front *rig.Service, args ...rig.Args) *longTurn {
	return &longTurn{Effects: rig.NewEffects(t), t: t, r: r, talk: front.Client().Talk(agent, append(args, full)...)}
}

// splitWithRepository returns a long turn on a repository, and the worker that will begin it.
func splitWithRepository(t *testing.T, r *rig.Rig, agent string) (*longTurn, *rig.Service) {
	origin := testenv.Dir(t)
	testenv.Commit(t, origin, map[string]string{"a.txt": "one\n"})
	r.Split().Env["SHIM_ALLOWED_REPOS"] = "file://" + origin
	return newLongTurn(t, r, agent, r.Gateway(), rig.Args{"repo": "file://" + origin}), r.Worker(agent)
}

func (l *longTurn) start(script string, args ...rig.Args) {
	l.jobID = l.talk.Send(script+"[[say done]]", append(args, rig.Args{"wait_s": 0})...).JobID
}

func (l *longTurn) stepsFile() rig.Args {
	return rig.Args{"agent": l.talk.Args["agent"], "context_id": l.talk.Args["context_id"], "path": rig.StepsFile}
}

// waitUntilSaved waits until read_file shows a step of the running turn.
func (l *longTurn) waitUntilSaved(step int) {
	l.t.Helper()
	testenv.Eventually(l.t, 2*time.Minute, fmt.Sprint("step ", step, " is saved"), func() bool {
		return strings.Contains(l.talk.Client.Call("read_file", l.stepsFile()).Text, fmt.Sprint(step, `\n`))
	})
}

// drain stops a worker while a step's command runs, and lets that end once the drain has begun.
func (l *longTurn) drain(worker *rig.Service, step int, release func()) {
	l.t.Helper()
	l.WaitFor(step)
	drains := func() int { return strings.Count(worker.Log(), "stopping once") }
	before := drains()
	worker.Signal(syscall.SIGTERM)
	testenv.Eventually(l.t, 15*time.Second, "the drain has begun", func() bool { return drains() > before })
	release()
	testenv.Eventually(l.t, 15*time.Second, "the worker has ended", worker.Exited)
}

// wantDone waits for the turn, and checks that the workspace has each of its steps once.
func (l *longTurn) wantDone(steps, resumed int) rig.Turn {
	l.t.Helper()
	turn := l.talk.Client.Outcome(l.jobID)
	turn.Want(l.t, "completed", "")
	rig.Equal(l.t, []any{turn.Output, turn.Resumed}, []any{"done", resumed})
	rig.Equal(l.t, slices.Sorted(slices.Values(rig.Numbers(l.talk.Client.ReadAll("read_file", l.stepsFile())))), rig.UpTo(steps))
	return turn
}

func (l *longTurn) read(part string) string {
	return l.talk.Client.ReadAll("read_job", rig.Args{"job_id": l.jobID, "part": part})
}

// notices returns what the model has been told of each interruption, as far as its last request shows.
func (l *longTurn) notices() []string {
	l.t.Helper()
	var notices []string
	for _, text := range strings.Split(lastRequest(l.t, l.r).Body, "was interrupted because")[1:] {
		notice, _, _ := strings.Cut(text, "Go on with the task")
		notices = append(notices, notice)
	}
	return notices
}

func crash(worker *rig.Service) {
	worker.Kill()
	worker.LoseDisk()
}

func TestATurnOfTwentyStepsOutlivesADrainAndTwoCrashes(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		r.UncheckedUsage().Env["SHIM_LEASE_S"] = "3" // A crash takes the count of the last response with it.
		l, worker := splitWithRepository(t, r, agent)
		l.talk.Say("[[note earlier]] [[shell echo two >> a.txt]]")
		release := l.Hold(5)
		l.Hold(15)
		parallel := l.Step(3) + "[[and]]" + l.Step(4) + "[[and]]" + l.Step(5)
		l.start("[[shell echo three >> a.txt]]" + l.Steps(1, 2) + parallel + l.Steps(6, 10) + "[[wait 3s]]" + l.Steps(11, 20))

		l.drain(worker, 5, release)
		rig.Equal(t, l.talk.Client.Status(l.jobID).Status, "running")
		rig.Contains(t, l.read("diff"), "+three", "+5")
		worker.LoseDisk()
		worker.Start()

		l.waitUntilSaved(10)
		crash(worker)
		rig.Contains(t, l.read("events"), l.Name(10))
		worker.Start()

		l.WaitFor(15)
		crash(worker)
		worker.Start()

		turn := l.wantDone(20, 3)
		// The scripted model repeats the command that was cut off, without a look at what it is told.
		rig.Equal(t, slices.Sorted(slices.Values(l.Seen())), rig.UpTo(20, 15))
		notices := l.notices()
		rig.Equal(t, len(notices), 3)
		rig.Lacks(t, notices[0]+notices[1], "may have run")
		rig.Contains(t, notices[2], "may have run", l.Name(15), "put back")
		rig.Lacks(t, notices[2], l.Name(14))
		rig.Equal(t, strings.Count(lastRequest(t, r).Body, "[[say done]]"), 1)

		rig.Equal(t, turn.ChangedFiles, []string{"a.txt", rig.StepsFile})
		rig.Contains(t, l.read("diff"), "\n two\n+three\n", "+1\n+2\n", "+20\n")
		rig.Equal(t, strings.Count(l.read("events"), `"kind":"resumed"`), 3)
		l.talk.Recalls("earlier")
	})
}

func TestSlowADrainCountsEveryTokenAndStopsACommandThatOutlastsIt(t *testing.T) {
	forEachIsolation(t, func(t *testing.T, r *rig.Rig, agent string) {
		r.Env["SHIM_DRAIN_S"] = "4"
		l, worker := splitWithRepository(t, r, agent)
		release := l.Hold(2)
		l.Hold(4)
		l.start(l.Steps(1, 2) + "[[wait 1s]]" + l.Steps(3, 6))
		l.drain(worker, 2, release)
		worker.Start()
		l.drain(worker, 4, func() {})
		worker.LoseDisk()
		worker.Start()

		l.WaitFor(6)
		l.talk.Client.Answer(l.jobID)
		notices := l.notices()
		rig.Equal(t, len(notices), 2)
		rig.Lacks(t, notices[0], "may have run")
		rig.Contains(t, notices[1], "may have run", l.Name(4), "as they left them")
		rig.Equal(t, rig.Numbers(l.talk.Client.ReadAll("read_file", l.stepsFile())), l.Seen())
		rig.Equal(t, slices.Compact(l.Seen()), rig.UpTo(6))
	})
}

func TestSlowASubagentIsWaitedForByADrainAndAccountedForAfterACrash(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		r.UncheckedUsage().Env["SHIM_LEASE_S"] = "3" // A crash takes the count of the last response with it.
		origin := testenv.Dir(t)
		definition := "---\nname: helper\ndescription: Helps.\n---\nHelp.\n"
		testenv.Commit(t, origin, map[string]string{
			".claude/agents/a.md":  definition,
			".gemini/agents/a.md":  definition,
			".codex/agents/a.toml": "name = \"helper\"\ndescription = \"Helps.\"\ndeveloper_instructions = \"Help.\"\n",
		})
		r.Split().Env["SHIM_ALLOWED_REPOS"] = "file://" + origin
		l := newLongTurn(t, r, agent, r.Gateway(), rig.Args{"repo": "file://" + origin})
		worker := r.Worker(agent)
		if agent == "gemini" { // Its sub-agents can only read.
			l.start(l.Step(1) + delegateTo(agent, "helper", "[[note inner]] [[read .gemini/agents/a.md]] [[wait 3s]]") + l.Step(2))
			testenv.Eventually(t, time.Minute, "the sub-agent has read", func() bool { return len(r.Model.Requests("[[note inner]]")) > 1 })
			crash(worker)
			worker.Start()
			l.wantDone(2, 1)
			rig.Equal(t, l.Seen(), rig.UpTo(2))
			rig.Contains(t, l.notices()[0], "may have run", "helper")
			return
		}

		release := l.Hold(2)
		l.Hold(7)
		l.start(l.Step(1) + delegateTo(agent, "helper", l.Steps(2, 3)) + l.Step(4) + delegateTo(agent, "helper", l.Steps(5, 7)))
		l.drain(worker, 2, release)
		rig.Equal(t, l.Seen(), rig.UpTo(3))
		worker.Start()
		l.WaitFor(7)
		rig.Equal(t, l.Seen(), rig.UpTo(7))
		crash(worker)
		rig.Equal(t, rig.Numbers(l.talk.Client.ReadAll("read_file", l.stepsFile())), rig.UpTo(6))

		worker.Start()
		l.talk.Client.Answer(l.jobID)
		finished, cutOff, _ := strings.Cut(l.notices()[1], "may have run")
		rig.Contains(t, finished, "Do not repeat", l.Name(5), l.Name(6))
		rig.Contains(t, cutOff, l.Name(7))
	})
}

// signalAll signals a service and all that it has started.
func signalAll(service *rig.Service, signal syscall.Signal) {
	service.Signal(signal)
	for _, pid := range process.Descendants(service.PID()) {
		_ = syscall.Kill(pid, signal) // The process may have ended.
	}
}

func TestSlowATurnSleepsThroughAFreezeOfServeAndOutlivesItsRestart(t *testing.T) {
	forEachIsolation(t, func(t *testing.T, r *rig.Rig, agent string) {
		serve := r.UncheckedUsage().Serve() // The clients change with the process.
		l := newLongTurn(t, r, agent, serve)
		l.talk.Say("[[say warm]]")
		l.start(l.Steps(1, 10)+"[[wait 2s]]"+l.Steps(11, 20), rig.Args{"timeout_s": 29})
		l.WaitFor(5)
		signalAll(serve, syscall.SIGSTOP)
		time.Sleep(30 * time.Second)
		signalAll(serve, syscall.SIGCONT)
		l.wantDone(20, 0)
		rig.Equal(t, l.Seen(), rig.UpTo(20))

		l.start(l.Steps(21, 23) + "[[wait 3s]]" + l.Steps(24, 25))
		l.waitUntilSaved(23)
		serve.Kill()
		serve.Start()
		l.talk = l.talk.Via(serve.Client())
		rig.Equal(t, l.wantDone(25, 1).ChangedFiles, []string{rig.StepsFile})
		rig.Equal(t, l.Seen(), rig.UpTo(25))
		rig.Contains(t, l.read("diff"), "\n 20\n+21\n")
	})
}

func TestSlowATurnWaitsOutThirtySecondsWithoutRedisOrNATS(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		l, _ := splitWithRepository(t, r, agent)
		releases := map[int]func(){5: l.Hold(5), 12: l.Hold(12)}
		l.start(l.Steps(1, 20), rig.Args{"timeout_s": 29})
		for _, step := range []int{5, 12} {
			server := map[int]*testenv.Server{5: r.Redis, 12: r.NATS}[step]
			l.WaitFor(step)
			server.Stop()
			releases[step]()
			time.Sleep(30 * time.Second)
			rig.Equal(t, l.Seen(), rig.UpTo(step))
			server.Start()
		}
		l.wantDone(20, 0)
		rig.Equal(t, l.Seen(), rig.UpTo(20))
	})
}

func TestSlowATurnOutlivesARollingUpgradeOfEverything(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		old := r.Split().UncheckedUsage().Gateway() // The clients change with the gateway.
		l := newLongTurn(t, r, agent, old)
		worker := r.Worker(agent, r.PreviousCLIs())
		releases := []func(){l.Hold(4), l.Hold(8), l.Hold(12), l.Hold(16)}
		l.start(l.Steps(1, 20))

		for i, server := range []*testenv.Server{r.Redis, r.NATS} {
			l.WaitFor(4 + 4*i)
			releases[i]()
			server.Stop()
			server.Start()
		}
		l.WaitFor(12)
		l.talk = l.talk.Via(r.Gateway().Client())
		releases[2]()
		old.Stop()
		r.Worker(agent, r.NewestCLIs())
		l.drain(worker, 16, releases[3])

		l.wantDone(20, 1)
		rig.Equal(t, l.Seen(), rig.UpTo(20))
	})
}

func TestSlowARateLimitIsWaitedOutWithoutASlot(t *testing.T) {
	forEachIsolation(t, func(t *testing.T, r *rig.Rig, agent string) {
		serve := r.Serve(rig.Env{"SHIM_MAX_TURNS": "1"})
		l := newLongTurn(t, r, agent, serve)
		l.start(l.Steps(1, 2) + "[[flaky 1 429 15]]" + l.Steps(3, 4))
		l.WaitFor(2)
		rig.Equal(t, l.talk.Client.Talk(agent).Say("[[say meanwhile]]").Output, "meanwhile")
		rig.Equal(t, l.Seen(), rig.UpTo(2))
		l.wantDone(4, 1)
		rig.Equal(t, l.Seen(), rig.UpTo(4))
		rig.Contains(t, l.read("diff"), "+1\n+2\n+3\n+4\n")
	})
}

package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/shirou/gopsutil/v4/cpu"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/blob/natsblob"
	"github.com/agentshim/agentshim/tools/rig"
)

const (
	// taskDone is what the task's command prints once it has changed its file. The model repeats it.
	taskDone    = "done-42"
	tasksAtOnce = 8
	seriesSize  = 20
	remoteDelay = 50 * time.Millisecond
)

// benchTasks times tasks on large repositories, with default settings, beside two scripts.
// Claude Code is timed in every way on every project. The other agents and the slow remote get only Go's source.
func benchTasks(t testenv.T, o options) {
	for _, name := range o.projects {
		if projectMakers[name] == nil {
			t.Fatalf("there is no project %q", name)
		}
		p := projectMakers[name](t)
		for _, agent := range o.agents {
			switch {
			case agent == "claude":
				rig.Main(func(t testenv.T) { newTaskBench(t, o, agent, p, "file://"+p.dir).runAll() })
			case name == "go":
				rig.Main(func(t testenv.T) { newTaskBench(t, o, agent, p, "file://"+p.dir).runStarts() })
			}
		}
		if name == "go" && slices.Contains(o.agents, "claude") {
			rig.Main(func(t testenv.T) { newTaskBench(t, o, "claude", p, serveSlowly(t, p)).runStarts() })
		}
	}
}

// serveSlowly serves a project over HTTP, with a delay before each request, and returns its address.
func serveSlowly(t testenv.T, p project) string {
	git := testenv.GitServer(t, filepath.Dir(p.dir))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(remoteDelay)
		git.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL + "/" + filepath.Base(p.dir)
}

// taskBench is one agent on one project, through agentshim and through the scripts.
type taskBench struct {
	t       testenv.T
	rounds  int
	agent   string
	project project
	url     string
	rig     *rig.Rig
	gateway *rig.Service
	metrics metrics
	scripts scripts
	results *table
}

func newTaskBench(t testenv.T, o options, agent string, p project, url string) *taskBench {
	r := realCLIRig(t, agent).Split()
	r.Model.Forget = false // It is asked when each prompt arrived.
	delete(r.Env, "SHIM_SPARES")
	delete(r.Env, "SHIM_PREPARED")
	r.Env["SHIM_ALLOWED_REPOS"] = url
	if p.setup != "" {
		r.Env["SHIM_READ_PATHS"] = p.dependencies
		r.Env["SHIM_AGENTS_FILE"] = filepath.Join(testenv.Dir(t), "agents.yaml")
		entry := fmt.Sprintf("repos: [{url: %q, setup: %q, setup_inputs: [%s]}]", url, p.setup, lockFile)
		testenv.Write(t, r.Env["SHIM_AGENTS_FILE"], entry)
	}
	scheme, _, _ := strings.Cut(url, ":")
	title := fmt.Sprintf("%s on %s, over %s", agent, p.name, scheme)
	return &taskBench{
		t:       t,
		rounds:  o.rounds,
		agent:   agent,
		project: p,
		url:     url,
		rig:     r,
		gateway: r.Gateway(),
		metrics: newMetrics(),
		scripts: newScripts(r, agent, p, url),
		results: newTable(title, "agentshim", "clone script", "worktree script", "clone / agentshim", "worktree / agentshim"),
	}
}

// runStarts times only how soon a task reaches the model.
func (b *taskBench) runStarts() {
	b.rig.OrdinaryWorker(b.agent, b.metrics.env())
	b.timeFirstTask()
	b.timeTasks()
	b.timeMovedHead()
	b.results.print(b.t)
}

func (b *taskBench) runAll() {
	earlier := b.beginOnAnotherWorker()
	b.rig.OrdinaryWorker(b.agent, b.metrics.env())
	b.settle(0)
	b.results.addRow("a resume on an empty worker", samplesOf(b.timeToModel(b.followUp(earlier[0]))))
	worktree := b.timeTasks()
	b.timeForksAndResumes(earlier[1:], worktree)
	b.timeBursts()
	b.timeSeries()
	b.timeMovedHead()
	b.results.print(b.t)
	b.printStoredBytes()
}

// beginOnAnotherWorker returns conversations whose worker has gone.
func (b *taskBench) beginOnAnotherWorker() (ids []string) {
	worker := b.rig.OrdinaryWorker(b.agent)
	b.timeFirstTask()
	for range b.rounds + 1 {
		ids = append(ids, b.begin(b.newPrompt(), object{"repo": b.url}))
	}
	worker.Stop()
	worker.LoseDisk()
	return ids
}

func (b *taskBench) timeFirstTask() {
	b.settle(0)
	b.results.addRow("the first task of an empty worker", samplesOf(b.timeToModel(b.task)))
}

// timeTasks returns the times of the worktree script.
func (b *taskBench) timeTasks() samples {
	for range 3 { // The repository is in steady use.
		b.task(b.newPrompt())
	}
	times := b.alternate(b.rounds, 1, b.timeToModel, b.task, b.scripts.clone, b.scripts.worktree)
	b.addComparison("a task reaches the model", times)
	return times[2]
}

func (b *taskBench) timeMovedHead() {
	afterCommit := func(run func(string)) time.Duration {
		b.project.moveHead(b.t)
		return b.timeToModel(run)
	}
	times := b.alternate(b.rounds, 1, afterCommit, b.task, b.scripts.clone, b.scripts.fetchAndWorktree)
	b.addComparison("the same after a small commit", times)
}

func (b *taskBench) timeForksAndResumes(earlier []string, worktree samples) {
	source := b.begin(b.newPrompt(), object{"repo": b.url})
	var forks, resumes samples
	for _, id := range earlier {
		b.settle(1)
		forks.add(b.timeToModel(func(prompt string) { b.reset(b.begin(prompt, object{"fork_from": source})) }))
		b.settle(1)
		resumes.add(b.timeToModel(b.followUp(id)))
		b.reset(id)
	}
	b.results.addRow("a fork reaches the model", forks, "", "", "", ratio(worktree, forks))
	b.results.addRow("a resume on another worker does", resumes, "", "", "", ratio(worktree, resumes))
}

func (b *taskBench) timeBursts() {
	untilAllEnd := func(run func(string)) time.Duration {
		start := time.Now()
		inParallel(tasksAtOnce, func(int) { run(b.newPrompt()) })
		return time.Since(start)
	}
	times := b.alternate(min(b.rounds, 3), tasksAtOnce, untilAllEnd, b.keptTask, b.scripts.clone, b.scripts.worktree)
	b.addComparison(fmt.Sprint(tasksAtOnce, " tasks at once have ended"), times)
}

// timeSeries runs tasks with no pause between them, so that a worker has no idle time in which to prepare.
func (b *taskBench) timeSeries() {
	var toModel, total []samples
	for _, run := range []func(string){b.keptTask, b.scripts.clone, b.scripts.worktree} {
		b.scripts.cleanUp()
		b.settle(1)
		var each samples
		start := time.Now()
		for range seriesSize {
			each.add(b.timeToModel(run))
		}
		toModel = append(toModel, each)
		total = append(total, samplesOf(time.Since(start)))
	}
	b.addComparison(fmt.Sprint("each of ", seriesSize, " back to back reaches the model"), toModel)
	b.addComparison("all of those have ended", total)
}

func (b *taskBench) printStoredBytes() {
	b.task(b.newPrompt()) // The base at this commit is stored.
	var source string
	byTask := b.storedBy(func() { source = b.begin(b.newPrompt(), object{"repo": b.url}) })
	commit := b.newPrompt() + " [[shell git status && git commit -qam change && echo " + taskDone + "]]"
	byCommit := b.storedBy(func() { b.begin(commit, object{"repo": b.url}) })
	byFork := b.storedBy(func() { b.begin(b.newPrompt(), object{"fork_from": source}) })
	b.project.moveHead(b.t)
	byNewBase := b.storedBy(func() { b.begin(b.newPrompt(), object{"repo": b.url}) })
	fmt.Printf("KiB stored by a task: %d. By one that commits: %d. By a fork: %d. By a task after a small commit: %d.\n",
		byTask>>10, byCommit>>10, byFork>>10, byNewBase>>10)
}

// alternate times each way of running a task in turn, on a quiet machine with that many workspaces prepared.
func (b *taskBench) alternate(rounds, prepared int, timed func(func(string)) time.Duration, ways ...func(string)) []samples {
	times := make([]samples, len(ways))
	for range rounds {
		for i, run := range ways {
			b.settle(prepared)
			times[i].add(timed(run))
		}
		b.scripts.cleanUp()
	}
	return times
}

// addComparison takes the times of agentshim, the clone script and the worktree script.
func (b *taskBench) addComparison(name string, times []samples) {
	b.results.addRow(name, times[0], times[1], times[2], ratio(times[1], times[0]), ratio(times[2], times[0]))
}

// newPrompt returns a prompt that changes one file, and that no other task has.
func (b *taskBench) newPrompt() string {
	return "[[shell echo more >> " + b.project.file + " && echo done-$((6*7))]] " + uuid.NewString()
}

// timeToModel runs a task, and returns how long its prompt took to reach the model.
func (b *taskBench) timeToModel(run func(prompt string)) time.Duration {
	prompt := b.newPrompt()
	start := time.Now()
	run(prompt)
	return b.rig.Model.Requests(prompt)[0].At.Sub(start)
}

// task runs a prompt in a new conversation, and deletes that again.
func (b *taskBench) task(prompt string) { b.reset(b.begin(prompt, object{"repo": b.url})) }

// keptTask leaves its conversation, as the scripts leave their folders.
func (b *taskBench) keptTask(prompt string) { b.begin(prompt, object{"repo": b.url}) }

func (b *taskBench) followUp(id string) func(string) {
	return func(prompt string) { b.send(id, prompt, object{}) }
}

// begin returns the ID of a new conversation.
func (b *taskBench) begin(prompt string, args object) string {
	id := uuid.NewString()
	b.send(id, prompt, args)
	return id
}

func (b *taskBench) send(id, prompt string, args object) {
	args["agent"] = b.agent
	args["context_id"] = id
	args["text"] = prompt
	response := postTool(b.t, b.gateway, "send_message", args)
	rig.Contains(b.t, response, `"state":"completed"`, `"rawError":null`, taskDone, `"changedFiles":["`+b.project.file+`"]`)
}

func (b *taskBench) reset(id string) {
	postTool(b.t, b.gateway, "reset_session", object{"context_id": id})
}

// settle waits until the worker has prepared that many workspaces or has stopped trying, and the machine is idle.
func (b *taskBench) settle(prepared int) {
	const step, idlePercent = 250 * time.Millisecond, 12
	gauge := `agentshim_prepared_workspaces{agent="` + b.agent + `"}`
	var idle time.Duration
	for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline); {
		syscall.Sync()
		busy, err := cpu.Percent(step, false)
		testenv.Must(b.t, err)
		idle += step
		if busy[0] > idlePercent {
			idle = 0
		}
		if idle >= 5*time.Second || idle >= 2*step && (prepared == 0 || b.metrics.read(gauge) >= float64(prepared)) {
			return
		}
	}
}

// storedBy returns by how much NATS's stream of blobs grows during some work.
func (b *taskBench) storedBy(work func()) int64 {
	connection, err := nats.Connect(b.rig.Env["SHIM_NATS_URL"])
	testenv.Must(b.t, err)
	defer connection.Close()
	streams, err := jetstream.New(connection)
	testenv.Must(b.t, err)
	size := func() int64 {
		b.settle(1)
		stream, err := streams.Stream(context.Background(), natsblob.StreamName)
		testenv.Must(b.t, err)
		return int64(stream.CachedInfo().State.Bytes)
	}
	before := size()
	work()
	return size() - before
}

func samplesOf(took time.Duration) samples {
	var s samples
	s.add(took)
	return s
}

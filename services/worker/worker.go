// Package worker takes one agent's jobs from the bus and runs their turns in warm CLIs.
//
// intake.go decides what to take. turn.go runs a job: prepare.go, converse.go, then checkpoint.go.
// history.go takes turns out of a conversation. pool.go and spares.go decide which processes stay alive.
package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/acp"
	"github.com/agentshim/agentshim/services/worker/agent/acp/gemini"
	"github.com/agentshim/agentshim/services/worker/agent/claude"
	"github.com/agentshim/agentshim/services/worker/agent/codex"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// Adapters returns the adapters of all agents, by name.
func Adapters(settings *config.Settings) map[string]agent.Adapter {
	adapters := map[string]agent.Adapter{"claude": claude.Adapter{}, "codex": codex.Adapter{}, "gemini": gemini.Adapter{}}
	for name, custom := range settings.Custom.Agents {
		if adapters[name] == nil {
			adapters[name] = acp.Program{Name: name, Agent: custom}
		}
	}
	return adapters
}

// Options are what a Worker is made of.
type Options struct {
	Adapter  agent.Adapter
	Settings *config.Settings
	// Profiles are the settings of local clients.
	Profiles *config.Profiles
	Broker   *broker.Broker
	Bus      *bus.Bus
	Blobs    blob.Store
	// StoreID identifies the store, so that a folder from another one is not taken for ours.
	StoreID string
	Metrics *telemetry.Metrics
	// Writers is shared by the workers of one process.
	Writers *workspace.Writers
	// Sharing is how many workers share this machine's memory.
	Sharing int
	// OnlyLocal says that all jobs bring a profile, so a spare with our own settings would serve none.
	OnlyLocal bool
}

// Worker serves one agent.
type Worker struct {
	Options
	about agent.Description
	seat  *workspace.Seat
	// launcher has our own settings, and launchers those of the profiles.
	launcher  *launcher.Launcher
	launchers *lru.Cache[string, *launcher.Launcher]
	// journals holds the *journal of each job in hand.
	journals sync.Map
	capacity capacity
	pool     *pool
	spares   *spares
	intake   intake
	// starting bounds the CLIs that start at once, since a start keeps a core busy.
	starting chan struct{}
	// turns ends only when a drain has run out of time.
	turns context.Context
}

// New takes a seat in the data folder, which Run gives back.
func New(options Options) (*Worker, error) {
	w := &Worker{Options: options, about: options.Adapter.Describe(), pool: newPool()}
	var err error
	if w.seat, err = workspace.TakeSeat(w.Settings.WorkersDir(), w.about.Name); err != nil {
		return nil, err
	}
	if w.launcher, err = launcher.New(w.Adapter, w.Settings, w.seat); err != nil {
		return nil, errors.Join(err, w.seat.Leave())
	}
	w.launchers, _ = lru.NewWithEvict(maxLaunchers, func(_ string, l *launcher.Launcher) { l.Close() }) // the size is positive
	w.capacity = measure(w.Settings, w.about, max(w.Sharing, 1))
	w.starting = make(chan struct{}, w.capacity.starts)
	w.intake.init(w.capacity.turns)
	w.spares = newSpares(w)
	return w, nil
}

// Readiness says whether the agent can take turns, as far as that is known when ctx ends.
func (w *Worker) Readiness(ctx context.Context) bus.Readiness { return w.readinessOf(ctx, w.launcher) }

func (w *Worker) readinessOf(ctx context.Context, l *launcher.Launcher) bus.Readiness {
	readiness := l.Readiness(ctx)
	if w.isFull() {
		readiness.Ready = false
		readiness.Problem = errDiskFull.Detail
	}
	return readiness
}

const maxLaunchers = 256

func (w *Worker) launcherFor(profile string) (*launcher.Launcher, error) {
	if profile == "" {
		return w.launcher, nil
	}
	if l, ok := w.launchers.Get(profile); ok {
		return l, nil
	}
	settings, known := w.Profiles.Get(profile)
	if !known {
		return nil, job.Errorf(job.AgentUnavailable, "the engine was restarted, and does not store its clients' environments: send this again")
	}
	l, err := launcher.New(w.Adapter, settings, w.seat)
	if err != nil {
		return nil, job.AsError(err, job.AgentUnavailable)
	}
	if earlier, ok, _ := w.launchers.PeekOrAdd(profile, l); ok {
		return earlier, nil
	}
	return l, nil
}

// Examine says whether an agent could take turns here, without starting a worker.
func Examine(ctx context.Context, settings *config.Settings, name string) (bus.Readiness, error) {
	dir, err := os.MkdirTemp("", "agentshim")
	if err != nil {
		return bus.Readiness{}, err
	}
	defer os.RemoveAll(dir)
	seat, err := workspace.TakeSeat(dir, name)
	if err != nil {
		return bus.Readiness{}, err
	}
	defer func() { _ = seat.Leave() }() // its folder is deleted anyway
	l, err := launcher.New(Adapters(settings)[name], settings, seat)
	if err != nil {
		return bus.Readiness{}, err
	}
	defer l.Close()
	return l.Readiness(ctx), nil
}

// errStopping ends the turns that outlast a drain.
var errStopping = job.Errorf(job.WorkerLost, "the worker was shut down during this turn; "+
	"what it had done is saved, so you can ask it to go on")

// Run takes work until ctx ends, and then drains: it gives running turns SHIM_DRAIN_S to finish,
// or until hurry ends, then stops and saves them.
func (w *Worker) Run(ctx, hurry context.Context) error {
	defer w.launcher.Close()
	defer w.launchers.Purge()
	var stopTurns context.CancelCauseFunc
	w.turns, stopTurns = context.WithCancelCause(context.WithoutCancel(ctx))
	defer stopTurns(nil)

	stopNotices, noticesErr := w.Bus.OnNotice(w.seat.ID, w.onNotice)
	stopProgress, progressErr := w.Bus.OnProgress(w.seat.ID, w.onProgress)
	stopOffers, offersErr := w.Bus.OnOffer(w.about.Name, w.takeOffer)
	stopCensus, censusErr := w.Bus.OnLoadRequest(w.onCensus)
	stopAnswering, err := w.Bus.OnReadiness(w.about.Name, w.onReadiness)
	if err := errors.Join(noticesErr, progressErr, offersErr, censusErr, err); err != nil {
		return fmt.Errorf("listen on NATS: %w", err)
	}
	defer stopNotices()
	defer stopProgress()
	defer stopCensus()
	var chores sync.WaitGroup
	for _, chore := range []func(context.Context){w.pullWork, w.spares.refill, w.trimPool, w.clearFolders, w.trimDisk, w.fillVacancies} {
		chores.Go(func() { chore(ctx) })
	}

	<-ctx.Done()
	stopAnswering()
	stopOffers()
	w.intake.close()
	chores.Wait()
	w.spares.dropAll()
	drain, cancel := context.WithTimeout(hurry, w.Settings.Drain.Duration)
	defer cancel()
	defer context.AfterFunc(drain, func() { stopTurns(errStopping) })()
	w.intake.wait()
	w.pool.closeIdle(func(*resident) bool { return true })
	return w.seat.Leave()
}

// onReadiness answers with what is known now.
func (w *Worker) onReadiness(profile string) bus.Readiness {
	l, err := w.launcherFor(profile)
	if err != nil {
		return bus.Readiness{Problem: err.Error()}
	}
	now, cancel := context.WithCancel(context.Background())
	cancel()
	return w.readinessOf(now, l)
}

func (w *Worker) onCensus() bus.WorkerLoad {
	host, _ := os.Hostname() // the seat's ID is name enough
	warm, _ := w.pool.census()
	load := bus.WorkerLoad{Agent: w.about.Name, Name: host + " " + w.seat.ID[:6], Running: len(w.intake.slots), Warm: len(warm)}
	if !w.isFull() {
		load.Capacity = cap(w.intake.slots)
	}
	return load
}

// every calls chore at once and then at each interval, until ctx ends.
func every(ctx context.Context, interval time.Duration, chore func()) {
	for ctx.Err() == nil {
		chore()
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
	}
}

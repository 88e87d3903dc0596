// Package worker takes one agent's jobs from the bus, and sees each through to a committed outcome.
//
// A job arrives as an offer (answers.go) or from the agent's queue (queue.go). The intake gives it a slot (intake.go).
// The executor claims it (executor.go), keeps its lease (lease.go), has package run do the work, and commits what comes
// of that (outcome.go). Imports run one way from here: run, then prepared, pool and workspace, then launcher, then agent.
package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/bases"
	"github.com/agentshim/agentshim/services/worker/container"
	"github.com/agentshim/agentshim/services/worker/git"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/pool"
	"github.com/agentshim/agentshim/services/worker/pullrequest"
	"github.com/agentshim/agentshim/services/worker/run"
	"github.com/agentshim/agentshim/services/worker/setup"
	"github.com/agentshim/agentshim/services/worker/shell"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

const (
	// maxDiskTrimInterval is the longest time between two measures of the worker's directory.
	maxDiskTrimInterval = 30 * time.Second
	// indexCacheBytes is the memory for the indexes of stored bases, which many conversations read.
	indexCacheBytes = 64 << 20
	// tempTagLength is how much of the worker's ID names its temporary folders, whose paths must be short.
	tempTagLength = 6
)

// Options are what a Worker is made from.
type Options struct {
	Adapter  agent.Adapter
	Settings *config.Settings
	// Profiles are the settings of local clients.
	Profiles *config.Profiles
	Backend  *backend.Backend
	Broker   *broker.Broker
	Metrics  *telemetry.Metrics
	// Writers is shared by the workers of one process.
	Writers *workspace.Writers
	// Sharing is how many workers share this machine's memory.
	Sharing int
	// OnlyLocal says that every job brings a profile, so a spare with the worker's own settings would serve none.
	OnlyLocal bool
}

// Worker serves one agent.
type Worker struct {
	options  Options
	agent    string
	host     *run.Host
	health   *health
	intake   *intake
	executor *executor
	affinity affinity
}

// New locks a directory for the worker in the data directory. Run unlocks it.
func New(options Options) (*Worker, error) {
	settings := options.Settings
	about := options.Adapter.Describe()
	workerDir, err := workspace.LockWorkerDir(settings.WorkersDir(), about.Name)
	if err != nil {
		return nil, err
	}
	pod := container.Open(settings)
	workerDir.Pod = pod
	site := launcher.Site{ProbeRoot: workerDir.Path, TempTag: workerDir.ID[:tempTagLength], Pod: pod, Limits: newGuard(settings, pod)}
	site.RemoveTemps()
	launchers, err := launcher.NewRegistry(options.Adapter, settings, site, options.Profiles)
	if err != nil {
		return nil, errors.Join(err, workerDir.Unlock())
	}
	size := capacityFor(settings, about, usableMemory()/int64(max(options.Sharing, 1)))
	host := &run.Host{
		Settings:   settings,
		Launchers:  launchers,
		WorkerDir:  workerDir,
		Pod:        pod,
		Limits:     site.Limits,
		Writers:    options.Writers,
		Setups:     setup.OpenCache(workerDir.Setups(), int64(settings.DiskMB)<<20/2),
		Blobs:      snapshot.Cached(options.Backend.Blobs, indexCacheBytes),
		StoreID:    options.Backend.ID,
		DiskIsFull: func() bool { return workspace.DiskIsFull(settings.WorkersDir()) },
		IsAlone:    options.Backend.Bus.IsEmbedded(),
	}
	host.Bases = bases.NewKeeper(workerDir.Bases(), options.Backend.Blobs, &host.Lull)
	executor := &executor{
		agent:    about.Name,
		host:     host,
		shares:   newShares(options.Broker, options.Backend.Bus, about.Name, workerDir.ID, size.jobs),
		metrics:  options.Metrics,
		draining: make(chan struct{}),
		logs:     newEventLogs(2*int(settings.MaxAnswerBytes), options.Backend.Bus.AnnounceEvents),
	}
	health := newHealth(about.Name, host, !options.Backend.Bus.IsEmbedded())
	intake := newIntake(intakeConfig{
		slots:     size.jobs,
		execute:   executor.execute,
		hasQueued: func(ctx context.Context) bool { return options.Backend.Bus.HasQueued(ctx, about.Name) },
		isAble:    func() bool { return health.obstacle() == nil },
	})
	host.Pool = pool.New(pool.Config[*launcher.CLI]{
		WorkerDir: workerDir,
		Start:     launcher.Start,
		Measure:   launcher.Memory,
		MaxStarts: size.starts,
		MaxMemory: size.memory,
		CLIMemory: int64(about.MemoryMB) << 20,
		MaxIdle:   settings.Idle.Duration,
		Sandbox:   sandboxOf(pod),
	})
	affinity := newAffinity()
	addSpares(host, size, affinity.noteUse)
	if !options.OnlyLocal {
		orderFirstSpares(host)
	}
	options.Metrics.Gauge("agentshim_prepared_workspaces", "Prepared workspaces that are ready for a job.", about.Name,
		func() float64 { return float64(host.Prepared.Ready()) })
	return &Worker{
		options:  options,
		agent:    about.Name,
		host:     host,
		health:   health,
		intake:   intake,
		executor: executor,
		affinity: affinity,
	}, nil
}

// Readiness says whether the agent can take turns, as far as that is known when ctx ends.
func (w *Worker) Readiness(ctx context.Context) bus.Readiness {
	return w.health.withMachine(w.host.Launchers.Own().Readiness(ctx))
}

// Check returns an error while the worker cannot take turns.
func (w *Worker) Check(context.Context) error { return w.health.check() }

// Run takes jobs until ctx ends, and then drains. The running turns are handed over at their next steps. Those that reach
// none within SHIM_DRAIN_S, or before hurry ends, are stopped and handed over as they are.
func (w *Worker) Run(ctx, hurry context.Context) error {
	defer w.host.Launchers.Close()
	// The jobs outlast ctx. Their own context ends only when the drain has run out of time.
	jobs, stopJobs := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stopJobs(nil)
	stopServices := w.startJobServices(context.WithoutCancel(ctx))
	defer stopServices()

	answers := responder{agent: w.agent, host: w.host, health: w.health, intake: w.intake, logs: w.executor.logs}
	stopJobAnswers, err := answers.answerAboutJobs(jobs, w.options.Backend.Bus)
	if err != nil {
		return fmt.Errorf("listen on NATS: %w", err)
	}
	defer stopJobAnswers()
	stopAdvertising, err := answers.advertise(jobs, w.options.Backend.Bus)
	if err != nil {
		return fmt.Errorf("listen on NATS: %w", err)
	}
	// The drain does not wait for these two, which may have many files to delete.
	var spares sync.WaitGroup
	spares.Go(func() { w.host.Spares.Run(ctx) })
	spares.Go(func() { w.host.Prepared.Run(ctx) })
	var background sync.WaitGroup
	for _, loop := range w.backgroundLoops(jobs) {
		background.Go(func() { loop(ctx) })
	}

	<-ctx.Done()
	stopAdvertising()
	w.intake.close()
	close(w.executor.draining)
	background.Wait()
	w.intake.drain(hurry, w.options.Settings.Drain.Duration, func() { stopJobs(run.ErrShuttingDown) })
	spares.Wait()
	w.host.Pool.CloseIdle()
	return w.host.WorkerDir.Unlock()
}

// startJobServices runs what the jobs need until the last has ended, and so also during a drain.
func (w *Worker) startJobServices(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var services sync.WaitGroup
	services.Go(func() { w.host.Limits.Run(ctx) })
	if pod := w.host.Pod; pod != nil {
		services.Go(func() { pod.Run(ctx) })
	}
	return func() {
		cancel()
		services.Wait()
	}
}

// backgroundLoops returns what runs beside the jobs. Each loop returns when its context ends.
func (w *Worker) backgroundLoops(jobs context.Context) []func(context.Context) {
	settings := w.options.Settings
	messages := w.options.Backend.Bus
	gate := &gate{agent: w.agent, peers: messages, obstacle: w.health.obstacle, workerWait: settings.WorkerWait.Duration}
	puller := &puller{agent: w.agent, bus: messages, intake: w.intake, gate: gate, shares: w.executor.shares}
	janitor := workspace.Janitor{
		WorkerDir:     w.host.WorkerDir,
		StoreID:       w.host.StoreID,
		Conversations: w.options.Broker,
		Evictor:       w.host.Pool,
	}
	commandCaches := shell.Caches{Dir: settings.CachesDir()}
	trimmer := workspace.Trimmer{
		WorkerDir:     w.host.WorkerDir,
		StoreID:       w.host.StoreID,
		Conversations: w.options.Broker,
		Evictor:       w.host.Pool,
		Caches:        []workspace.Cache{w.host.WorkerDir.Repos(), w.host.Setups, w.host.Bases.Checkouts(), commandCaches},
		KeepLatest:    settings.Idle.Duration,
		MaxBytes:      int64(settings.DiskMB) << 20,
		Interval:      min(settings.Idle.Duration/2, maxDiskTrimInterval),
		DiskIsFull:    w.host.DiskIsFull,
	}
	offersFor := func(repository string) (stop func(), err error) {
		return messages.OnOfferForRepo(w.agent, repository, func(work bus.Work) bool { return w.intake.takeOffer(jobs, work) })
	}
	follower := pullrequest.Follower{
		Broker:  w.options.Broker,
		Remotes: git.Remotes{Settings: settings, Guard: git.SystemGuard(), Cache: w.host.WorkerDir.Repos()},
	}
	return []func(context.Context){
		func(ctx context.Context) { w.options.Broker.RunErrands(ctx, job.WorkerQueue(w.agent), follower.Do) },
		func(ctx context.Context) { puller.run(ctx, jobs) },
		func(ctx context.Context) { offerTakeovers(ctx, messages, w.agent, w.host) },
		func(ctx context.Context) { w.affinity.run(ctx, offersFor) },
		func(ctx context.Context) { w.health.run(ctx, messages) },
		w.host.Pool.Run,
		janitor.Run,
		trimmer.Run,
	}
}

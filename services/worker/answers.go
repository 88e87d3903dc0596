package worker

import (
	"context"
	"errors"
	"os"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/run"
)

// responder answers the requests that reach a worker over the bus. It answers at once, since a broker takes a slow worker for dead.
type responder struct {
	agent  string
	host   *run.Host
	health *health
	intake *intake
	logs   *eventLogs
}

// answerAboutJobs answers the requests that a worker must serve for as long as it has jobs, and so also while it drains.
// What it starts runs under ctx.
func (r responder) answerAboutJobs(ctx context.Context, messages *bus.Bus) (stop func(), err error) {
	id := r.host.WorkerDir.ID
	var all subscriptions
	all.add(messages.OnWorkerMessage(id, func(message bus.WorkerMessage) bool { return r.onMessage(ctx, message) }))
	all.add(messages.OnProgress(id, r.logs.read))
	all.add(messages.OnLoadRequest(func() bus.WorkerLoad { return r.load(!messages.IsEmbedded()) }))
	return all.result()
}

// advertise answers the requests that go to any worker of the agent which takes new jobs. The jobs run under ctx.
func (r responder) advertise(ctx context.Context, messages *bus.Bus) (stop func(), err error) {
	var all subscriptions
	all.add(messages.OnOffer(r.agent, func(work bus.Work) bool { return r.intake.takeOffer(ctx, work) }))
	all.add(messages.OnReadiness(r.agent, r.readiness))
	return all.result()
}

// onMessage reports whether the worker accepts the message. An empty one only asks whether it is alive.
func (r responder) onMessage(ctx context.Context, message bus.WorkerMessage) bool {
	switch {
	case message.Work != nil:
		return r.intake.takeOffer(ctx, *message.Work)
	case message.StopJob != "":
		r.intake.requestStop(message.StopJob)
	case message.Mail != "":
		r.intake.announceMail(message.Mail)
	case message.RemoveFolder != "":
		r.intake.goUnlessClosed(func() { r.dropDir(ctx, message.RemoveFolder) })
	}
	return true
}

// dropDir deletes the directory of a conversation that no longer exists, once no job is using it.
func (r responder) dropDir(ctx context.Context, name string) {
	dir, err := r.host.WorkerDir.Dir(name)
	if err != nil {
		return
	}
	entry, err := r.host.Pool.Acquire(ctx, dir)
	if err != nil {
		return // The worker is shutting down, and its next janitor deletes the directory.
	}
	r.host.Pool.Evict(entry)
}

func (r responder) readiness(profile string) bus.Readiness {
	l, err := r.host.Launchers.For(profile)
	if err != nil {
		return bus.Readiness{Problem: err.Error()}
	}
	return r.health.withMachine(l.KnownReadiness())
}

// load leaves out the readiness unless the agent may have other workers, since a local engine's depends on the client that asks.
func (r responder) load(mayHavePeers bool) bus.WorkerLoad {
	load := bus.WorkerLoad{
		Agent:   r.agent,
		Name:    nameOf(r.host.WorkerDir.ID),
		Running: r.intake.running(),
		Warm:    r.host.Pool.Warm(),
	}
	if r.intake.isClosed() {
		return load // It is draining, and takes no more jobs.
	}
	if mayHavePeers {
		load.Readiness = new(r.readiness(""))
	}
	if r.intake.config.isAble() {
		load.Capacity = r.intake.config.slots
	}
	return load
}

// nameOf returns a worker's name for people. In Kubernetes, the host's name is the pod's.
func nameOf(workerID string) string {
	hostname, _ := os.Hostname() // Without it, the ID is name enough.
	return job.WorkerName(hostname, workerID)
}

// subscriptions collects the results of several calls that subscribe to the bus.
type subscriptions struct {
	stops []func()
	err   error
}

func (s *subscriptions) add(stop func(), err error) {
	if stop != nil {
		s.stops = append(s.stops, stop)
	}
	s.err = errors.Join(s.err, err)
}

// result returns a function that ends all the subscriptions. If one has failed, it ends the others itself.
func (s *subscriptions) result() (stop func(), err error) {
	stop = func() {
		for _, stopOne := range s.stops {
			stopOne()
		}
	}
	if s.err != nil {
		stop()
		return nil, s.err
	}
	return stop, nil
}

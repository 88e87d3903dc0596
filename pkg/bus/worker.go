package bus

import (
	"context"

	"github.com/agentshim/agentshim/pkg/job"
)

func workerSubject(worker string) string   { return "agentshim.worker." + worker }
func progressSubject(worker string) string { return "agentshim.progress." + worker }
func readySubject(agent string) string     { return "agentshim.ready." + agent }

// WorkerMessage is a message for one particular worker. At most one field is set. An empty message only asks whether it answers.
type WorkerMessage struct {
	// Work is a job in a conversation that this worker ran last.
	Work *Work `json:"work,omitempty"`
	// StopJob is the ID of a running job that has been asked to stop.
	StopJob string `json:"stop,omitempty"`
	// Mail is the ID of a running job that has a new message in its inbox.
	Mail string `json:"mail,omitempty"`
	// RemoveFolder names the folder of a conversation that no longer exists, which the worker should delete.
	RemoveFolder string `json:"drop,omitempty"`
}

// SendToWorker sends a message to one worker, and reports whether the worker accepted it.
func (b *Bus) SendToWorker(ctx context.Context, worker string, message WorkerMessage) (bool, error) {
	return request[bool](ctx, b.conn, workerSubject(worker), message)
}

// OnWorkerMessage calls accept, which must not block, for each message to a worker, until stop is called.
func (b *Bus) OnWorkerMessage(worker string, accept func(WorkerMessage) bool) (stop func(), err error) {
	return serve(b.conn, workerSubject(worker), accept)
}

// ProgressRequest asks how far a running job is.
type ProgressRequest struct {
	JobID string `json:"jobId"`
	// From is the number of the first event that is wanted. A negative number asks for no events.
	From int `json:"from"`
}

// Progress asks the worker that runs a job how far it is.
// The events stay in that worker's memory until the job ends, so a turn that nobody follows costs NATS nothing.
func (b *Bus) Progress(ctx context.Context, worker string, question ProgressRequest) (job.Progress, error) {
	return request[job.Progress](ctx, b.conn, progressSubject(worker), question)
}

// OnProgress answers Progress for a worker until stop is called.
func (b *Bus) OnProgress(worker string, answer func(ProgressRequest) job.Progress) (stop func(), err error) {
	return serve(b.conn, progressSubject(worker), answer)
}

// Readiness says whether a worker can run its agent.
type Readiness struct {
	Ready bool `json:"ready"`
	// Version is the CLI's version, and Tested is the one that the adapter is tested with.
	Version string `json:"version,omitempty"`
	Tested  string `json:"tested,omitempty"`
	// Login says which credentials the CLI will use.
	Login string `json:"login,omitempty"`
	// Problem says what is missing and how to fix that, if the agent is not ready.
	Problem string `json:"problem,omitempty"`
	// Limits say what a ready agent cannot do on this worker.
	Limits []string `json:"limits,omitempty"`
}

// Readiness asks any one worker of an agent whether it is ready. The profile is a local client's, or else empty.
func (b *Bus) Readiness(ctx context.Context, agent, profile string) (Readiness, error) {
	return request[Readiness](ctx, b.conn, readySubject(agent), profile)
}

// OnReadiness answers this worker's share of the Readiness requests for an agent, until stop is called.
func (b *Bus) OnReadiness(agent string, answer func(profile string) Readiness) (stop func(), err error) {
	return serve(b.conn, readySubject(agent), answer)
}

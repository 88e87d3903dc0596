package worker

import (
	"sync"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/run/events"
)

// eventLogs holds the events of the running jobs, for those who follow them over the bus. It is safe for concurrent use.
type eventLogs struct {
	// maxBytes bounds the text in each log.
	maxBytes int
	// announce wakes a job's followers.
	announce func(jobID string)
	// byJob has an *events.Log for each job ID.
	byJob sync.Map
}

func newEventLogs(maxBytes int, announce func(jobID string)) *eventLogs {
	return &eventLogs{maxBytes: maxBytes, announce: announce}
}

// open returns a new log for a job, which can be read until closeLog is called.
func (l *eventLogs) open(jobID string) (log *events.Log, closeLog func()) {
	log = events.NewLog(l.maxBytes, func() { l.announce(jobID) })
	l.byJob.Store(jobID, log)
	// A job that was given back may have been claimed again by then, with a new log.
	return log, func() { l.byJob.CompareAndDelete(jobID, log) }
}

func (l *eventLogs) read(question bus.ProgressRequest) job.Progress {
	log, ok := l.byJob.Load(question.JobID)
	if !ok {
		return job.Progress{Next: question.From}
	}
	return log.(*events.Log).Read(question.From)
}

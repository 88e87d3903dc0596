package worker

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/job"
)

const (
	maxEvents = 100_000
	// Text is kept in events of at most this size, and given out in replies of about that. Escaping
	// can make either six times as long, and it must still fit a message on the bus.
	eventBytes = 16 << 10
	replyBytes = 128 << 10
	// eventOverhead is about what an event takes besides its text.
	eventOverhead   = 128
	maxSubjectBytes = 2000
)

// journal holds one running turn's events, for those who follow it. It is safe for concurrent use.
type journal struct {
	// stir wakes the followers.
	stir func()
	// room is how many more bytes of text it keeps.
	room int

	mu     sync.Mutex
	state  job.Progress
	began  time.Time
	events []job.Event
	// shown is how many events a follower has had. Only a later one may still grow.
	shown int
	// stirred says that the followers have been woken, and none has looked since.
	stirred bool
}

func (j *journal) begin(pid int, directory string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.began = time.Now()
	j.state = job.Progress{Activity: "thinking", PID: pid, Directory: directory}
	j.wake()
}

func (j *journal) wake() {
	if !j.stirred {
		j.stirred = true
		j.stir()
	}
}

func (j *journal) add(event job.Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.state.Activity = cmp.Or(event.Activity(), j.state.Activity)
	event.AtMS = time.Since(j.began).Milliseconds()
	if event.Kind != job.EventText && event.Kind != job.EventThought {
		event.Text = job.CutBytes(event.Text, maxSubjectBytes)
		j.keep(event)
	} else {
		for rest := event.Text; rest != ""; rest = rest[len(event.Text):] {
			event.Text = job.CutBytes(rest, eventBytes)
			j.keep(event)
		}
	}
	j.wake()
}

func (j *journal) keep(event job.Event) {
	if j.room < 0 {
		return
	}
	last := len(j.events) - 1
	switch j.room -= len(event.Text); {
	case j.room < 0 || len(j.events) >= maxEvents:
		j.room, j.events = -1, append(j.events, job.Event{Kind: job.EventCut, AtMS: event.AtMS})
	case last >= j.shown && j.events[last].Kind == event.Kind && (event.Kind == job.EventText || event.Kind == job.EventThought) &&
		len(j.events[last].Text)+len(event.Text) <= eventBytes:
		j.events[last].Text += event.Text
	default:
		j.events = append(j.events, event)
	}
}

// read returns as many events from that number on as fit one reply.
func (j *journal) read(from int) job.Progress {
	j.mu.Lock()
	defer j.mu.Unlock()
	progress := j.state
	j.stirred = false
	progress.Next = from
	if from < 0 || from >= len(j.events) {
		return progress
	}
	for size := 0; progress.Next < len(j.events) && size < replyBytes; progress.Next++ {
		size += len(j.events[progress.Next].Text) + eventOverhead
	}
	progress.Events, progress.More = slices.Clone(j.events[from:progress.Next]), progress.Next < len(j.events)
	j.shown = max(j.shown, progress.Next)
	return progress
}

// all may be called once nothing more is added.
func (j *journal) all() []job.Event { return j.events }

// openJournal makes a job's events readable until it is closed.
func (w *Worker) openJournal(jobID string) (j *journal, closeJournal func()) {
	j = &journal{stir: func() { w.Bus.AnnounceEvents(jobID) }, room: 2 * int(w.Settings.MaxAnswerBytes)}
	w.journals.Store(jobID, j)
	return j, func() { w.journals.CompareAndDelete(jobID, j) }
}

func (w *Worker) onProgress(question bus.ProgressQuestion) job.Progress {
	if j, ok := w.journals.Load(question.JobID); ok {
		return j.(*journal).read(question.From)
	}
	return job.Progress{Next: question.From}
}

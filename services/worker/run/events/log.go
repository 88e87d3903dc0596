// Package events handles what a CLI emits during a turn. A Recorder masks the secrets in the events and works out the
// turn's answer. It writes the events to a Log, where those who follow the job can read them.
package events

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

const (
	maxEvents = 100_000
	// Text is kept in events of at most eventBytes, and read in replies of about replyBytes. Escaping can make either
	// six times as long, and it must still fit a message on the bus.
	eventBytes = 16 << 10
	replyBytes = 128 << 10
	// eventOverhead is about what an event takes besides its text.
	eventOverhead = 128
	// maxSubjectBytes bounds the text of any event but a piece of the answer or of a thought.
	maxSubjectBytes = 2000
)

// Log holds the events of one running job in memory. It is safe for concurrent use.
type Log struct {
	notify func()

	mu sync.Mutex
	// status has the fields of a reply that describe the turn as it is now.
	status  job.Progress
	started time.Time
	events  []job.Event
	// room is how many more bytes of text fit. Once full is set, the log ends with an EventCut and takes no more.
	room int
	full bool
	// read is how many events a follower has read. Only a later event may still grow.
	read int
	// notified says that the followers have been told of news, and that none has read since.
	notified bool
}

// NewLog returns a log that keeps up to maxBytes of text. It calls notify when there is news, and then not again until
// somebody has read, so a turn that nobody follows sends only one notification.
func NewLog(maxBytes int, notify func()) *Log {
	return &Log{notify: notify, room: maxBytes}
}

// Restore fills a new log with the events of a turn that began at that time, and was interrupted.
func (l *Log) Restore(events []job.Event, began time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.started = began
	l.events = events
	l.read = len(events)
	for _, event := range events {
		l.room -= len(event.Text) + len(event.Output)
		l.full = event.Kind == job.EventCut
	}
}

// Begin is called when a CLI gets the prompt. The events' times count from the first call.
func (l *Log) Begin(pid int, directory string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.started.IsZero() {
		l.started = time.Now()
	}
	l.status = job.Progress{Activity: "thinking", PID: pid, Directory: directory}
	l.notifyOnce()
}

// Add appends an event. A long text becomes several events, and short ones that nobody has read are merged.
func (l *Log) Add(event job.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.notifyOnce()
	l.status.Activity = cmp.Or(event.Activity(), l.status.Activity)
	event.AtMS = time.Since(l.started).Milliseconds()
	if !isStreamed(event) {
		event.Text = job.CutBytes(event.Text, maxSubjectBytes)
		l.append(event)
		return
	}
	rest := event.Text
	for rest != "" {
		event.Text = job.CutBytes(rest, eventBytes)
		l.append(event)
		rest = rest[len(event.Text):]
	}
}

// isStreamed reports whether an event is one piece of a longer text.
func isStreamed(event job.Event) bool {
	return event.Kind == job.EventText || event.Kind == job.EventThought
}

func (l *Log) notifyOnce() {
	if !l.notified {
		l.notified = true
		l.notify()
	}
}

func (l *Log) append(event job.Event) {
	if l.full {
		return
	}
	l.room -= len(event.Text) + len(event.Output)
	switch {
	case l.room < 0 || len(l.events) >= maxEvents:
		l.full = true
		l.events = append(l.events, job.Event{Kind: job.EventCut, AtMS: event.AtMS})
	case l.fitsLast(event):
		l.events[len(l.events)-1].Text += event.Text
	default:
		l.events = append(l.events, event)
	}
}

// fitsLast reports whether an event's text can be added to the last event.
func (l *Log) fitsLast(event job.Event) bool {
	if !isStreamed(event) || len(l.events) <= l.read {
		return false
	}
	last := l.events[len(l.events)-1]
	return last.Kind == event.Kind && len(last.Text)+len(event.Text) <= eventBytes
}

// Read returns the turn's status, with as many events from that index on as fit one reply. A negative index asks for none.
func (l *Log) Read(from int) job.Progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.notified = false
	progress := l.status
	progress.Next = from
	if from < 0 || from >= len(l.events) {
		return progress
	}
	size := 0
	for progress.Next < len(l.events) && size < replyBytes {
		size += len(l.events[progress.Next].Text) + len(l.events[progress.Next].Output) + eventOverhead
		progress.Next++
	}
	progress.Events = slices.Clone(l.events[from:progress.Next])
	progress.More = progress.Next < len(l.events)
	l.read = max(l.read, progress.Next)
	return progress
}

// All returns the events so far without copying. None of them grows any more.
func (l *Log) All() []job.Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.read = len(l.events)
	return slices.Clip(l.events)
}

package steps

import (
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
)

// These bound the calls in a job's record, which is written at each call.
const (
	maxCalls         = 40
	maxInputChars    = 1000
	maxFinishedChars = 200
	maxToolChars     = 100
)

// phase is how far a call has come.
type phase int

const (
	// running is for a call that the CLI has, and whose result the model has not been sent.
	running phase = iota
	// answered is for a call that has ended since the last save began.
	answered
	// past is for a call that a save has covered, or that an earlier process made.
	past
)

// entry is one call in a call log.
type entry struct {
	job.Call
	// id is the API's or the CLI's name for the call. It may be empty.
	id    string
	phase phase
	// orphaned says that the call's response broke off, so that the CLI may have dropped the call.
	orphaned bool
	// written says that the CLI's transcript has the call's result.
	written bool
}

// callLog is the tool calls whose results the stored transcript lacks. It is not safe for concurrent use.
type callLog struct {
	entries []*entry
	// forgotten counts the calls for which there was no room.
	forgotten int
}

func newCallLog(from job.Step) callLog {
	l := callLog{forgotten: from.MoreCalls}
	for _, call := range from.Calls {
		l.entries = append(l.entries, &entry{Call: call, phase: past})
	}
	return l
}

func newCall(tool, input string) job.Call {
	return job.Call{Tool: job.CutChars(tool, maxToolChars), Input: job.CutChars(input, maxInputChars)}
}

// add notes a call that is about to run. To make room, it forgets the oldest call that has finished, or else that has ended.
func (l *callLog) add(id string, call job.Call) *entry {
	added := &entry{Call: call, id: id}
	l.entries = append(l.entries, added)
	if len(l.entries) <= maxCalls {
		return added
	}
	oldest := slices.IndexFunc(l.entries, func(e *entry) bool { return e.Finished })
	if oldest < 0 {
		oldest = max(slices.IndexFunc(l.entries, func(e *entry) bool { return e.phase != running }), 0)
	}
	l.entries = slices.Delete(l.entries, oldest, oldest+1)
	l.forgotten++
	return added
}

func (l *callLog) in(wanted phase) []*entry {
	return slices.DeleteFunc(slices.Clone(l.entries), func(e *entry) bool { return e.phase != wanted })
}

// answer ends the running calls that isAnswered picks, and reports whether there were any.
func (l *callLog) answer(isAnswered func(*entry) bool) bool {
	found := false
	for _, e := range l.in(running) {
		if isAnswered(e) {
			e.phase = answered
			found = true
		}
	}
	return found
}

// mark is the call log at the moment that a save began.
type mark struct {
	// ended are the calls that had ended by then.
	ended []*entry
	// settled says that no call was running and no sub-agent at work, so that the main agent had all the results.
	settled bool
}

func (l *callLog) mark(hasOtherResponses bool) mark {
	return mark{ended: slices.Concat(l.in(past), l.in(answered)), settled: !hasOtherResponses && len(l.in(running)) == 0}
}

// cover is called once the files that there were at the mark are stored, with or without the transcript.
func (l *callLog) cover(m mark, withTranscript bool) {
	if m.settled && withTranscript {
		l.entries = slices.DeleteFunc(l.entries, func(e *entry) bool { return slices.Contains(m.ended, e) })
		l.forgotten = 0
		return
	}
	for _, e := range m.ended {
		// Without an ID or a result, only the order of the requests suggests that a call has ended.
		if e.phase == answered && (e.written || e.id != "" && !e.orphaned) {
			e.Finished = true
			e.Input = job.CutChars(e.Input, maxFinishedChars)
		}
		e.phase = past
	}
}

func (l *callLog) calls() []job.Call {
	var calls []job.Call
	for _, e := range l.entries {
		calls = append(calls, e.Call)
	}
	return calls
}

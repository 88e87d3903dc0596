package events

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

// readAll returns the events from that index on, a reply at a time.
func readAll(log *Log, from int) []job.Event {
	progress := log.Read(from)
	if progress.More {
		return append(progress.Events, readAll(log, progress.Next)...)
	}
	return progress.Events
}

func TestAFollowerGetsTheSameEventsAsAreStored(t *testing.T) {
	testenv.SeedRapid(t)
	kinds := rapid.SampledFrom([]job.EventKind{job.EventText, job.EventThought, job.EventToolCall})
	characters := rapid.SampledFrom([]string{"a", "한"})
	rapid.Check(t, func(t *rapid.T) {
		log := NewLog(1<<30, func() {})
		var followed, added []job.Event
		for range rapid.IntRange(0, 10).Draw(t, "events") {
			text := strings.Repeat(characters.Draw(t, "character"), rapid.IntRange(1, 50_000).Draw(t, "length"))
			event := job.Event{Kind: kinds.Draw(t, "kind"), Text: text}
			log.Add(event)
			added = append(added, event)
			if rapid.Bool().Draw(t, "follows") {
				followed = append(followed, readAll(log, len(followed))...)
			}
		}
		followed = append(followed, readAll(log, len(followed))...)
		if !slices.Equal(followed, log.All()) || job.AgentText(followed) != job.AgentText(added) {
			t.Fatal("the events differ")
		}
	})
}

func TestAReplyFitsAMessageOnTheBusHoweverItIsEscaped(t *testing.T) {
	log := NewLog(1<<30, func() {})
	log.Add(job.Event{Kind: job.EventText, Text: strings.Repeat("\x01", 2*replyBytes)})
	reply := log.Read(0)
	encoded, err := json.Marshal(reply)
	if err != nil || len(encoded) > 1_000_000 || !reply.More {
		t.Errorf("the reply has %d bytes and More=%v, with the error %v", len(encoded), reply.More, err)
	}
}

func TestFollowersAreNotifiedOnceUntilOneReads(t *testing.T) {
	notified := 0
	log := NewLog(100, func() { notified++ })
	log.Begin(42, "")
	log.Add(job.Event{Kind: job.EventText, Text: "one"})
	if notified != 1 {
		t.Fatalf("%d notifications before anybody read, want 1", notified)
	}
	if status := log.Read(-1); status.PID != 42 || status.Activity != "writing" || status.Events != nil {
		t.Errorf("the status is %+v", status)
	}
	log.Add(job.Event{Kind: job.EventText, Text: "two"})
	if notified != 2 {
		t.Errorf("%d notifications after a read, want 2", notified)
	}
}

func TestAFullLogEndsWithOneCut(t *testing.T) {
	log := NewLog(5, func() {})
	for _, text := range []string{"ab", "cd", "ef", "gh"} {
		log.Add(job.Event{Kind: job.EventText, Text: text})
	}
	if all := log.All(); len(all) != 2 || all[0].Text != "abcd" || all[1].Kind != job.EventCut {
		t.Errorf("the log holds %+v", all)
	}
}

package worker

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestAFollowerGetsTheSameEventsAsAreStored(t *testing.T) {
	testenv.SeedRapid(t)
	rapid.Check(t, func(t *rapid.T) {
		j := &journal{stir: func() {}, room: 1 << 30}
		var followed, added []job.Event
		follow := func() {
			for more := true; more; {
				progress := j.read(len(followed))
				followed = append(followed, progress.Events...)
				more = progress.More
				if encoded, _ := json.Marshal(progress); len(encoded) > 1_000_000 {
					t.Fatalf("a reply has %d bytes", len(encoded))
				}
			}
		}
		for range rapid.IntRange(0, 20).Draw(t, "events") {
			event := job.Event{
				Kind: rapid.SampledFrom([]job.EventKind{job.EventText, job.EventThought, job.EventToolCall}).Draw(t, "kind"),
				Text: strings.Repeat(rapid.SampledFrom([]string{"a", "한", "\x01"}).Draw(t, "text"), rapid.IntRange(1, 100_000).Draw(t, "length")),
			}
			j.add(event)
			added = append(added, event)
			if rapid.Bool().Draw(t, "follows") {
				follow()
			}
		}
		follow()
		if !slices.Equal(followed, j.all()) || job.AgentText(followed) != job.AgentText(added) {
			t.Fatal("the events differ")
		}
	})
}

package codex

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestEachResponseIsCountedOnceHoweverOftenItIsAnnounced(t *testing.T) {
	testenv.SeedRapid(t)
	rapid.Check(t, func(t *rapid.T) {
		var reported, emitted job.Usage
		thread := threadUsage{isKnown: true}
		turn := turnUsage{emit: func(event job.Event) { emitted.Add(event.Usage) }}
		var state tokenUsage
		t.Repeat(map[string]func(*rapid.T){
			"respond": func(t *rapid.T) {
				state.Last = tokens{Input: rapid.Int64Range(1, 1e6).Draw(t, "input"), Output: rapid.Int64Range(0, 1e4).Draw(t, "output")}
				state.Total.Input += state.Last.Input
				state.Total.Output += state.Last.Output
				reported.Add(state.Last.usage())
			},
			"repeat":              func(*rapid.T) {},
			"fill the context":    func(*rapid.T) { state = tokenUsage{} },
			"read the transcript": func(*rapid.T) { turn.raiseTo(reported) },
			"": func(t *rapid.T) {
				turn.announce(thread.update(state))
				if emitted != reported {
					t.Fatalf("emitted %+v of %+v", emitted, reported)
				}
			},
		})
	})
}

func FuzzUsageRecordsAreFoundAfterAnyLine(f *testing.F) {
	const record = `{"type":"token_usage_record","payload":{"usage":{"input_tokens":5}}}`
	f.Add(`{"type":"response_item","payload":{"text":"token_usage_record"}}`, uint16(1))
	f.Add("x", uint16(65535))
	f.Add("xx", uint16(32768))
	f.Fuzz(func(t *testing.T, piece string, times uint16) {
		line := "#" + strings.Repeat(strings.ReplaceAll(job.CutBytes(piece, 100), "\n", ""), int(times)) + record
		if got := readRecords(strings.NewReader(line + "\n" + record + "\n")).usage; got.InputTokens != 5 {
			t.Errorf("found %+v, want 5 input tokens", got)
		}
	})
}

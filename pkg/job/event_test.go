package job_test

import (
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

func TestEventsAreStoredOneOnEachLine(t *testing.T) {
	events := []job.Event{
		{Kind: job.EventText, AtMS: 1, Text: "<a>\n"},
		{Kind: job.EventUsage, AtMS: 2, Usage: job.Usage{InputTokens: 100, OutputTokens: 7}},
	}
	lines := `{"kind":"text","atMs":1,"text":"<a>\n"}
{"kind":"usage","atMs":2,"usage":{"inputTokens":100,"cachedTokens":0,"outputTokens":7}}
`
	wantEqual(t, job.EncodeEvents(events), lines)
	decoded, err := job.DecodeEvents(lines)
	wantEqual(t, err, nil)
	wantEqual(t, decoded, events)
}

func TestEventsOfANewerReleaseKeepTheirNumbersAndChangeNothing(t *testing.T) {
	events, err := job.DecodeEvents(`{"kind":"text","text":"a","future":{"x":1}}
{"kind":"question","text":"which?","options":["x","y"]}
{"kind":"text","text":"b"}
`)
	if err != nil || len(events) != 3 {
		t.Fatalf("DecodeEvents gave %+v, %v, want three events", events, err)
	}
	wantEqual(t, job.AgentText(events), "ab")
	wantEqual(t, events[1].Activity(), "")
}

func TestDamagedEventsAreAnError(t *testing.T) {
	for _, lines := range []string{`{"kind":"text"`, "{}\n}\n{}\n"} {
		if events, err := job.DecodeEvents(lines); err == nil {
			t.Errorf("DecodeEvents(%q) = %+v, want an error", lines, events)
		}
	}
}

func TestAgentTextHasABlankLineWhereItWasInterrupted(t *testing.T) {
	text := func(text string) job.Event { return job.Event{Kind: job.EventText, Text: text} }
	call := job.Event{Kind: job.EventToolCall}
	thought := job.Event{Kind: job.EventThought, Text: "hidden"}
	events := []job.Event{call, text("a"), thought, text("b"), call, call, text("c"), {Kind: job.EventRetry}, text("d")}
	wantEqual(t, job.AgentText(events), "ab\n\nc\n\nd")
}

func TestActivityIsOneShortLine(t *testing.T) {
	activities := map[string]job.Event{
		"Bash: go test ./...":               {Kind: job.EventToolCall, Tool: "Bash", Text: "go test\n./..."},
		"refused Write: a":                  {Kind: job.EventDenial, Tool: "Write", Text: "a"},
		"retrying in 30 s: 429":             {Kind: job.EventRetry, Text: "429", Delay: 30 * time.Second, DelayStated: true},
		"retrying: 500":                     {Kind: job.EventRetry, Text: "500", Delay: time.Second},
		"Read: " + strings.Repeat("é", 114): {Kind: job.EventToolCall, Tool: "Read", Text: strings.Repeat("é", 1000)},
	}
	for want, event := range activities {
		wantEqual(t, event.Activity(), want)
	}
}

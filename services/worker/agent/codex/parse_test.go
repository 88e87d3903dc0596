package codex

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestOnlyAnErrorAboutTheHistoryCountsAsARefusal(t *testing.T) {
	for _, c := range []struct {
		info, message string
		code          job.Code
		refuses       bool
	}{
		{`"other"`, `{"error":{"message":"m","code":"string_above_max_length","param":"input[3].output"}}`, job.ModelError, true},
		{`"other"`, `{"error":{"message":"m","code":400}}`, job.ModelError, true},
		{`"other"`, `Error running remote compact task: {"error":{"message":"m","param":null}}`, job.ModelError, true},
		{`"other"`, `{"error":{"message":"m","param":"reasoning.effort"}}`, job.ModelError, false},
		{`"other"`, `{"error":{"message":"m","code":"invalid_json_schema","param":"text.format.schema"}}`, job.ModelError, false},
		{`"other"`, `{"error":{"message":"m","code":"billing_hard_limit_reached"}}`, job.ModelError, false},
		{`"other"`, `{"detail":"The 'x' model is not supported when using Codex with a ChatGPT account."}`, job.ModelError, false},
		{`"other"`, `stream disconnected before completion: {}`, job.ModelError, false},
		{`"other"`, "Missing environment variable: `KEY`.", job.ModelError, false},
		{`{"httpConnectionFailed":{"httpStatusCode":413}}`, "m", job.ModelError, true},
		{`{"httpConnectionFailed":{"httpStatusCode":403}}`, `unexpected status 403: {"error":{"message":"m"}}`, job.AuthError, false},
		{`"projectSpendLimitExceeded"`, "m", job.RateLimited, false},
		{`null`, "m", job.ModelError, false},
	} {
		failure := turnError{Message: c.message, Info: json.RawMessage(c.info)}
		if failure.code() != c.code || failure.refusesContent() != c.refuses {
			t.Errorf("%+v has the code %s, and refuses: %v", c, failure.code(), failure.refusesContent())
		}
	}
}

func TestTheCLIsOwnBackoffIsNoStatedWait(t *testing.T) {
	for _, c := range []struct {
		attempt, delayMS int
		want             time.Duration
	}{{1, 219, 0}, {5, 3400, 0}, {1, 998, 998 * time.Millisecond}, {5, 50000, 50 * time.Second}} {
		line := fmt.Sprintf("\x1b[3mretry.attempt\x1b[0m\x1b[2m=\x1b[0m%d retry.delay_ms=%d retry.layer=\"stream\"", c.attempt, c.delayMS)
		if event, _ := parseStatedWait(line); event.Delay != c.want {
			t.Errorf("%q states %v, want %v", line, event.Delay, c.want)
		}
	}
}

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

func TestAnAnswerFromABrokenResponseStandsOnlyUntilAnotherComes(t *testing.T) {
	var a answer
	a.add(message{text: "first try", phase: phaseFinalAnswer})
	a.breakResponse()
	if got, _ := a.allMessages(); got != "first try" {
		t.Errorf("the answer is %q, want the first try", got)
	}
	a.add(message{text: "second try", phase: phaseFinalAnswer})
	if got, _ := a.allMessages(); got != "second try" {
		t.Errorf("the answer is %q, want the second try", got)
	}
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

func FuzzErrorsAndLogLines(f *testing.F) {
	f.Add(`{"error":{"message":"m"}}`, `"other"`)
	f.Add(`retry.attempt=1 retry.delay_ms=999999999999 retry.layer="http"`, `{"a":{"httpStatusCode":429}}`)
	f.Fuzz(func(t *testing.T, text, info string) {
		failure := turnError{Message: text, Info: json.RawMessage(info)}
		if failure.code() == "" || failure.text() == "" && strings.TrimSpace(text) != "" {
			t.Errorf("%+v has the code %q and the text %q", failure, failure.code(), failure.text())
		}
		if event, ok := parseStatedWait(text); ok && event.Delay <= 0 {
			t.Errorf("%q states a wait of %v", text, event.Delay)
		}
	})
}

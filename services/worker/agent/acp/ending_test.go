package acp

import (
	"testing"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

func TestUsageIsCountedOnceHoweverAnAgentAddsItUp(t *testing.T) {
	want := job.Usage{InputTokens: 100, CachedTokens: 40, OutputTokens: 57}
	for _, given := range []usage{
		{InputTokens: 100, CachedReadTokens: 40, OutputTokens: 57, ThoughtTokens: 50, TotalTokens: 157},
		{InputTokens: 100, CachedReadTokens: 40, OutputTokens: 7, ThoughtTokens: 50, TotalTokens: 157},
		{InputTokens: 55, CachedReadTokens: 40, CachedWriteTokens: 5, OutputTokens: 7, ThoughtTokens: 50, TotalTokens: 157},
	} {
		if got := given.total(); got != want {
			t.Errorf("%+v comes to %+v, want %+v", given, got, want)
		}
	}
}

func TestOnlyARefusalOfTheContentDropsATurn(t *testing.T) {
	for message, want := range map[string]bool{
		"The input token count (1401) exceeds the maximum number of tokens allowed (1000).": true,
		`{"message":"API key not valid. Please pass a valid API key."}`:                     false,
		`{"message":"User location is not supported","status":"FAILED_PRECONDITION"}`:       false,
		"Your project has exceeded its monthly spending cap.":                               false,
	} {
		if _, refused := classify(&jsonrpc.Error{Code: 400, Message: message}, 0); refused != want {
			t.Errorf("for %q refused is %v", message, refused)
		}
	}
}

func TestOnlyAWaitThatCanHelpIsTaken(t *testing.T) {
	for message, want := range map[string]time.Duration{
		"limit: 25\nPlease retry in 49.5s.\nSuggested retry after 49s.": 49500 * time.Millisecond,
		"Your quota will reset after 1h2m3s.":                           time.Hour + 2*time.Minute + 3*time.Second,
		"Please retry in 5ms.":                                          time.Second,
		"limit: 0\nPlease retry in 49.5s.":                              0,
		"You have exhausted your daily quota on this model.":            0,
	} {
		got, stated := statedWait(&jsonrpc.Error{Code: 429, Message: message})
		if got != want || stated != (want > 0) {
			t.Errorf("for %q the wait is %v (%v), want %v", message, got, stated, want)
		}
	}
}

func FuzzAnAnswerIsMadeOfTheRecordedReplies(f *testing.F) {
	f.Add([]byte(`{"method":"generateContentStream","response":` +
		`[{"candidates":[{"content":{"parts":[{"text":"a"}]},"finishReason":"STOP"}]}]}`))
	f.Add([]byte(`{"method":"generateContent","response":{"usageMetadata":{"promptTokenCount":-3}}}`))
	f.Fuzz(func(t *testing.T, log []byte) {
		replies, usage := parseResponses(log)
		if answer := answerIn(replies); answer != "" && len(replies) == 0 || usage.InputTokens < 0 || usage.OutputTokens < 0 {
			t.Fatalf("the answer is %q and the usage %+v", answer, usage)
		}
	})
}

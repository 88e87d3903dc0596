package claude

import "testing"

func TestAFailedCompactionIsARefusalOnlyIfItWouldFailAgain(t *testing.T) {
	const failed = "Prompt is too long · automatic compaction failed: "
	for cause, want := range map[string]bool{
		"API Error: 400 Output blocked by content filtering policy":        true,
		"API Error: 400 You have reached your specified API usage limits.": false,
		"Credit balance is too low":                                        false,
		"API Error: 403 no":                                                false,
		"API Error: 529 Overloaded":                                        false,
	} {
		result := &message{resultFields: resultFields{Result: failed + cause, TerminalReason: "blocking_limit"}}
		if got := isRefusedForGood(result, "invalid_request"); got != want {
			t.Errorf("%q is a refusal for good: %v", cause, got)
		}
	}
}

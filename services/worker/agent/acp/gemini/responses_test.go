package gemini

import "testing"

func TestTheAnswerIsWhatFollowsTheLastPieceOfWork(t *testing.T) {
	say := func(text string, tools ...string) reply {
		r := reply{content: content{text: text}}
		for _, tool := range tools {
			r.calls = append(r.calls, function{Name: tool})
		}
		return r
	}
	turn := replies{
		say("I will look.", "write_todos"),
		say("Looking.", "read_file"),
		say("One.", "write_todos"),
		say("Discarded."),
		say("Two."),
	}
	const want = "One.\n\nTwo."
	if got := turn.answer(); got != want {
		t.Errorf("answer() = %q, want %q", got, want)
	}
}

func FuzzAnAnswerIsMadeOfTheRecordedReplies(f *testing.F) {
	f.Add([]byte(`{"method":"generateContentStream","response":` +
		`[{"candidates":[{"content":{"parts":[{"text":"a"}]},"finishReason":"STOP"}]}]}`))
	f.Add([]byte(`{"method":"generateContent","response":{"usageMetadata":{"promptTokenCount":-3}}}`))
	f.Fuzz(func(t *testing.T, log []byte) {
		recorded, usage := parseResponses(log)
		if answer := recorded.answer(); answer != "" && len(recorded) == 0 {
			t.Errorf("no replies gave the answer %q", answer)
		}
		if usage.InputTokens < 0 || usage.OutputTokens < 0 {
			t.Errorf("the usage is negative: %+v", usage)
		}
	})
}

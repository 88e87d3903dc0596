package gemini

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/services/worker/agent"
)

func TestAFallbackToAnotherModelIsNoted(t *testing.T) {
	answerFrom := func(model string) string { return `{"id":"g","type":"gemini","model":"` + model + `"}` + "\n" }
	tests := []struct {
		name string
		log  string
		want agent.Result
	}{
		{"no answer", header, agent.Result{Model: "lite"}},
		{"a release of the same model", header + answerFrom("flash") + answerFrom("lite-001"), agent.Result{Model: "lite"}},
		{
			"another model",
			header + answerFrom("lite") + answerFrom("flash") + `{"$set":{}}` + "\n",
			agent.Result{Model: "flash", Restart: true, Notes: []string{"Gemini CLI could not use lite, and turned to flash."}},
		},
	}
	for _, test := range tests {
		got := noteFallback(agent.Result{Model: "lite"}, transcriptOf(t, test.log).lastModel())
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("%s: the result differs (-want +got):\n%s", test.name, diff)
		}
	}
}

func TestALoopWarningReplacesThePromptUnlessItFollowsWork(t *testing.T) {
	const (
		prompt  = `{"id":"u1","type":"user","content":"go"}` + "\n"
		results = `{"id":"r1","type":"user","content":[{"functionResponse":{"id":"1"}}]}` + "\n"
		warning = `{"id":"w1","type":"user","content":"` + loopWarning + `"}` + "\n"
	)
	answer := reply{content: content{text: "ok"}}
	work := reply{content: content{calls: []function{{ID: "1"}}}}
	tests := []struct {
		name    string
		log     string
		replies replies
		want    bool
	}{
		{"first in this turn", prompt + warning, replies{answer}, true},
		{"after this turn's work", prompt + results + warning, replies{work, answer}, false},
		{"after an earlier turn's work", prompt + results + warning, replies{answer}, true},
		{"in an earlier turn", warning + prompt, replies{answer}, false},
	}
	for _, test := range tests {
		judged := turn{transcript: transcriptOf(t, header+test.log), replies: test.replies}
		if got := judged.answeredLoopWarning(); got != test.want {
			t.Errorf("%s: answeredLoopWarning() = %v, want %v", test.name, got, test.want)
		}
	}
}

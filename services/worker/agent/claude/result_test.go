package claude

import (
	"strings"
	"testing"

	"github.com/agentshim/agentshim/pkg/job"
)

func TestATurnThatAHookEndedIsNoPlainAnswer(t *testing.T) {
	end := &message{Subtype: "success", resultFields: resultFields{Result: "stopped"}}

	before := evidence{haltedByHook: true}
	if _, err := before.judge(end); err == nil || job.AsError(err, job.ModelError).Code != job.CLIError {
		t.Errorf("a hook before the model's first response gave %v, want a failure of the CLI", err)
	}

	after := evidence{haltedByHook: true, modelResponded: true}
	result, err := after.judge(end)
	if err != nil || len(result.Notes) != 1 || !strings.Contains(result.Notes[0], "A hook ended the turn") {
		t.Errorf("a later hook gave %+v and %v, want a note", result, err)
	}
}

func TestAnAnswerThatTheCLIGaveUpContinuingIsCut(t *testing.T) {
	e := evidence{errorName: "max_output_tokens"}
	e.answer.text.WriteString("most of it")
	result, err := e.judge(&message{Subtype: "success", resultFields: resultFields{IsError: true}})
	if err != nil || result.Answer != "most of it" || !result.Cut {
		t.Errorf("the turn came to %+v and %v, want the answer marked as cut", result, err)
	}
}

package claude

import (
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// evidence is what a turn's messages have shown, beyond what the CLI's own result says.
type evidence struct {
	// result has what is known before the end: the model, the notes, and whether to restart.
	result agent.Result
	answer answer
	// errorName is the CLI's name for the API failure that is ending the turn.
	errorName      string
	modelResponded bool
	calledTool     bool
	haltedByHook   bool
}

// judge works out what a turn came to, given the "result" message that ended it.
func (e *evidence) judge(end *message) (agent.Result, error) {
	if end.IsError && e.errorName == "max_output_tokens" && e.answer.final() != "" {
		// The CLI has stopped asking for the rest of a long answer.
		return e.withAnswer(finalText{text: e.answer.final(), cut: true}), nil
	}
	result := e.result
	switch {
	case end.IsError && end.Subtype == "success": // This is how the CLI reports a failure of the API.
		result.Refused = isRefusedForGood(end, e.errorName)
		return result, job.Errorf(codeFor(e.errorName, end.Status), "%s", end.Result)
	case end.Subtype == "error_max_structured_output_retries":
		return result, nil // The worker's own check of the schema reports this.
	case end.IsError:
		return result, job.Errorf(job.CLIError, "%s: %s", end.Subtype, strings.Join(end.Errors, "; "))
	case end.StopReason == "refusal":
		result.Refused = true
		return result, job.Errorf(job.ModelError, "the model refused to answer")
	case e.haltedByHook && !e.modelResponded:
		return result, job.Errorf(job.CLIError, "a hook kept the message from the model: %s", end.Result)
	}
	return e.judgeSuccess(end)
}

// judgeSuccess is judge for a turn that the CLI ended with no error.
func (e *evidence) judgeSuccess(end *message) (agent.Result, error) {
	result := e.withAnswer(e.pickAnswer(end))
	if e.haltedByHook || end.TerminalReason == "hook_stopped" {
		result.Note("A hook ended the turn, perhaps before the agent had finished.")
	}
	switch {
	case result.Answer != "":
		return result, nil
	case e.calledTool:
		result.Note("The agent ended its turn without a final message, so any output is what it said before its last tool call.")
		return result, nil
	}
	return result, job.Errorf(job.ModelError, "the model ended its turn without an answer: send the message again")
}

// finalText is an answer, and whether it is not whole.
type finalText struct {
	text string
	cut  bool
}

// pickAnswer takes the best of the places where the answer may be. Its text is empty if there is none.
func (e *evidence) pickAnswer(end *message) finalText {
	switch {
	case len(end.Structured) > 0:
		return finalText{text: string(end.Structured), cut: end.cut}
	case strings.TrimSpace(e.answer.final()) != "":
		return finalText{text: e.answer.final(), cut: e.answer.isCut()}
	case strings.TrimSpace(end.Result) != "":
		return finalText{text: end.Result, cut: end.cut}
	case e.calledTool:
		return finalText{}
	}
	return finalText{text: end.Result} // White space may be just what was asked for.
}

func (e *evidence) withAnswer(answer finalText) agent.Result {
	result := e.result
	result.Answer = answer.text
	result.Cut = answer.cut
	return result
}

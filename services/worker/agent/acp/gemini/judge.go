package gemini

import (
	"fmt"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/acp"
)

// loopWarning starts the prompt with which the CLI interrupts a reply that repeats itself.
const loopWarning = "System: Potential loop detected"

// verdict is how a turn ended, and what that has left in the CLI's history.
type verdict struct {
	result agent.Result
	err    error
	// keptPrompt reports that the CLI has not taken the prompt out of the history again.
	keptPrompt bool
	// endsOnResults reports that the history ends with tool results that the model has not answered.
	endsOnResults bool
}

// judge returns the turn's result, given the last response to its prompt.
func (t *turn) judge(response acp.Response) (agent.Result, error) {
	v := t.judgeEnding(response)
	if t.TextBytes() > t.replies.textBytes() && t.answeredLoopWarning() {
		// We were shown text of a reply that the CLI did not read to its end.
		v.keptPrompt = false
		v.err = job.Errorf(job.ModelError, "Gemini CLI broke off the answer, which seemed to repeat itself")
	}
	result := v.result
	// An older CLI would join the next prompt to the tool results. A restart repairs the transcript.
	result.Restart = t.olderCLI && v.endsOnResults && response.Failure == nil
	if v.err == nil && response.Model != "" {
		result = noteFallback(result, t.transcript.lastModel())
	}
	if !v.keptPrompt && !result.Refused {
		result.Note("Gemini CLI has left this prompt out of the conversation: send it again if you still want it.")
	}
	return result, v.err
}

// judgeEnding corrects the protocol's result, since the CLI says end_turn however the model's last reply ended.
func (t *turn) judgeEnding(response acp.Response) verdict {
	calledTools := t.replies.calledTools()
	result, err := t.Result(response, agent.ModelResponse{})
	v := verdict{result: result, err: err, keptPrompt: calledTools || err == nil, endsOnResults: calledTools}
	if response.StopReason == sdk.StopReasonMaxTurnRequests {
		v.err = job.Errorf(job.ModelError, "Gemini CLI stopped the model, which kept repeating itself")
	}
	if response.StopReason != sdk.StopReasonEndTurn || len(t.replies) == 0 {
		return v
	}
	last := t.replies.last()
	v.keptPrompt = calledTools || last.isAccepted()
	v.endsOnResults = calledTools && !last.isAccepted()
	answer := t.replies.answer()
	if len(last.calls) > 0 || last.finishReason == finishStop && answer == "" {
		return v // the reply shows nothing that the protocol did not
	}
	v.result, v.err = judgeReply(last, agent.Result{Model: result.Model, Answer: answer})
	return v
}

// judgeReply completes a result by how the model's last reply ended.
func judgeReply(last reply, result agent.Result) (agent.Result, error) {
	switch {
	case last.finishReason == finishStop:
		return result, nil
	case last.finishReason == finishMaxTokens && last.text != "":
		result.Cut = true
		return result, nil
	case last.finishReason == finishMaxTokens:
		return result, job.Errorf(job.ModelError, "the model used up its output (MAX_TOKENS) before it answered: ask for less at once")
	case last.isBadCall():
		return result, job.Errorf(job.ModelError, "the model kept making tool calls that the API cannot read (%s)", last.finishReason)
	case last.blocked:
		result.Refused = true
		return result, job.Errorf(job.ModelError, "the model API gave no answer, as it does when a safety filter blocks the request")
	case last.finishReason == "":
		return result, job.Errorf(job.ModelError, "%s before its end", acp.AnswerBrokeOff)
	default:
		return result, job.Errorf(job.ModelError, "the model API stopped the answer (%s)", last.finishReason)
	}
}

// noteFallback names the model that really answered. When the quota of some models is used up, the
// CLI turns to another without saying so.
func noteFallback(result agent.Result, usedModel string) agent.Result {
	if usedModel == "" || strings.HasPrefix(usedModel, result.Model) {
		return result
	}
	result.Note(fmt.Sprintf("Gemini CLI could not use %s, and turned to %s.", result.Model, usedModel))
	result.Model = usedModel
	result.Restart = true // the running CLI would never turn back
	return result
}

// answeredLoopWarning reports whether the model has answered the CLI's warning in place of the prompt.
// The CLI drops the prompt if the very first reply seems to repeat itself.
func (t *turn) answeredLoopWarning() bool {
	if len(t.replies) == 0 {
		return false
	}
	var previous content
	answered := false
	for _, message := range t.transcript.messages() {
		if !isFromUser(message) {
			continue
		}
		current := contentOf(message)
		if len(current.responses) == 0 {
			followsWork := len(previous.responses) > 0 && t.replies.calledTools()
			answered = strings.HasPrefix(current.text, loopWarning) && !followsWork
		}
		previous = current
	}
	return answered
}

package acp

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonrpc"
)

// goOn follows a failed model request, if the CLI has kept the turn's work so far.
const goOn = "[System: A failure of the model API held up this turn, and has now passed. Go on with the task.]"

// maxDrops is how often one turn goes on after a lost connection.
const maxDrops = 3

// loopFeedback starts the prompt with which the CLI breaks into a reply that repeats itself.
const loopFeedback = "System: Potential loop detected"

// geminiSession adds to an ACP session what Gemini CLI does not tell over the protocol.
type geminiSession struct {
	*session
	// replies are the model's in the turn so far.
	replies []reply
}

func (g *geminiSession) transcript() transcript {
	return transcript{home: g.launch.Home, sessionID: g.id}
}

func (g *geminiSession) Run(ctx context.Context, request agent.Turn) (agent.Result, error) {
	g.replies = nil
	if err := g.begin(ctx, request); err != nil {
		return agent.Result{}, err
	}
	prompt := escape(request.Prompt.Text())
	drops := 0
	for {
		end, err := g.current.prompt(ctx, prompt)
		if err != nil {
			return agent.Result{Model: g.model}, err
		}
		g.collect(end.usage)
		// The CLI gives up on two failures that pass.
		var retry job.Event
		switch delay, stated := statedWait(end.failure); {
		case stated:
			retry = rateLimitEvent(delay)
		case isDropped(end.failure) && drops < maxDrops:
			drops++
			retry = job.Event{Kind: job.EventRetry, Code: job.ModelError, Text: brokenOff, Delay: time.Duration(drops) * time.Second}
		default:
			return g.judge(end)
		}
		if err := agent.WaitToRetry(ctx, retry, request.Emit); err != nil {
			return agent.Result{Model: g.model}, err
		}
		if g.calledTools() { // otherwise the CLI has taken the prompt out of the history
			prompt = goOn
		}
	}
}

// isDropped reports whether the connection to the model API was lost in the middle of a reply.
func isDropped(failure *jsonrpc.Error) bool { return failure != nil && failure.Message == "terminated" }

// collect takes the responses since its last call, and reports their usage, or else the fallback.
func (g *geminiSession) collect(fallback job.Usage) {
	replies, usage := takeResponses(g.launch.Home)
	g.replies = append(g.replies, replies...)
	g.current.count(cmp.Or(usage, fallback))
}

func (g *geminiSession) calledTools() bool {
	return slices.ContainsFunc(g.replies, func(r reply) bool { return len(r.calls) > 0 })
}

// Interrupt kills the CLI, which has written down each step as it went. On session/cancel it would
// take the whole turn out of its history.
func (g *geminiSession) Interrupt(context.Context) {
	g.conn.Process.Kill()
	if g.current == nil {
		return
	}
	g.collect(job.Usage{})
	if !isOlder(g.version) || !g.calledTools() {
		return
	}
	if err := g.transcript().addCalls(g.replies[len(g.replies)-1].calls); err != nil {
		slog.Warn("cannot write down the calls of a stopped turn", "error", err)
	}
}

// judge works out what the turn came to. The CLI says end_turn however the model's last reply ended.
func (g *geminiSession) judge(end ending) (agent.Result, error) {
	result, err := g.current.result(end)
	// keptPrompt says that the CLI has not taken the prompt out of the history again.
	keptPrompt := g.calledTools() || err == nil
	endsOnResults := g.calledTools()
	switch {
	case end.stopReason == "max_turn_requests":
		err = job.Errorf(job.ModelError, "Gemini CLI stopped the model, which kept repeating itself")
	case end.stopReason == "end_turn" && len(g.replies) > 0:
		last := g.replies[len(g.replies)-1]
		accepted := strings.TrimSpace(last.text) != "" && !isBadCall(last.finishReason)
		keptPrompt = g.calledTools() || accepted
		endsOnResults = g.calledTools() && !accepted
		result, err = g.judgeReply(last, result, err)
	}
	if g.brokeOffAReply() && g.answeredAWarning() {
		keptPrompt = false
		err = job.Errorf(job.ModelError, "Gemini CLI broke off the answer, which seemed to repeat itself")
	}
	// An older CLI would join the next prompt to the results of tools. The transcript is repaired at a start.
	result.Restart = isOlder(g.version) && endsOnResults && end.failure == nil
	// From some models the CLI turns to another in silence, when their quota is used up.
	if used := g.transcript().lastModel(); err == nil && end.model != "" && used != "" && !strings.HasPrefix(used, result.Model) {
		result.Notes = append(result.Notes, fmt.Sprintf("Gemini CLI could not use %s, and turned to %s.", result.Model, used))
		result.Model = used
		result.Restart = true // or it would never turn back
	}
	if !keptPrompt && !result.Refused {
		result.Notes = append(result.Notes, "Gemini CLI has left this prompt out of the conversation: send it again if you still want it.")
	}
	return result, err
}

func isBadCall(finishReason string) bool {
	return finishReason == "MALFORMED_FUNCTION_CALL" || finishReason == "UNEXPECTED_TOOL_CALL"
}

// judgeReply corrects what the protocol gave by the model's last reply.
func (g *geminiSession) judgeReply(last reply, given agent.Result, givenErr error) (agent.Result, error) {
	result := agent.Result{Model: given.Model, Answer: answerIn(g.replies)}
	switch reason := last.finishReason; {
	case len(last.calls) > 0, reason == "STOP" && result.Answer == "":
		return given, givenErr
	case reason == "STOP":
		return result, nil
	case reason == "MAX_TOKENS" && last.text != "":
		result.Cut = true
		return result, nil
	case reason == "MAX_TOKENS":
		return result, job.Errorf(job.ModelError, "the model used up its output (MAX_TOKENS) before it answered: ask for less at once")
	case isBadCall(reason):
		return result, job.Errorf(job.ModelError, "the model kept making tool calls that the API cannot read (%s)", reason)
	case last.blocked:
		result.Refused = true
		return result, job.Errorf(job.ModelError, "the model API gave no answer, as it does when a safety filter blocks the request")
	case reason == "":
		return result, job.Errorf(job.ModelError, "%s before its end", brokenOff)
	default:
		return result, job.Errorf(job.ModelError, "the model API stopped the answer (%s)", reason)
	}
}

// brokeOffAReply reports whether we were shown text of a reply that the CLI did not read to its end.
func (g *geminiSession) brokeOffAReply() bool {
	recorded := 0
	for _, r := range g.replies {
		recorded += len(r.text)
	}
	return g.current.textBytes > recorded
}

// answeredAWarning reports whether the model has answered the CLI's warning in place of the prompt.
// The CLI drops the prompt if the very first reply seems to repeat itself.
func (g *geminiSession) answeredAWarning() bool {
	var previous content
	answered := false
	for _, message := range g.transcript().messages() {
		if !isFromUser(message) {
			continue
		}
		has := contentOf(message)
		if len(has.responses) == 0 {
			followsWork := len(previous.responses) > 0 && g.calledTools()
			answered = strings.HasPrefix(has.text, loopFeedback) && !followsWork
		}
		previous = has
	}
	return answered && len(g.replies) > 0
}

var (
	statedDelay = regexp.MustCompile(`(?:Suggested retry after|Please retry in|quota will reset after) ([\d.hm]+s)`)
	// A key with no quota at all for a model is also told to retry.
	noQuota = regexp.MustCompile(`limit: 0(?:[^\d.]|$)`)
)

// statedWait returns how long the API asked us to wait, if that is why the prompt failed.
func statedWait(failure *jsonrpc.Error) (time.Duration, bool) {
	if failure == nil || failure.Code != http.StatusTooManyRequests || noQuota.MatchString(failure.Message) {
		return 0, false
	}
	match := statedDelay.FindStringSubmatch(failure.Message)
	if match == nil {
		return 0, false
	}
	delay, err := time.ParseDuration(match[1])
	return max(delay, time.Second), err == nil
}

func rateLimitEvent(delay time.Duration) job.Event {
	text := agent.DescribeStatus(http.StatusTooManyRequests)
	return job.Event{Kind: job.EventRetry, Code: job.RateLimited, Text: text, Delay: delay, Stated: true}
}

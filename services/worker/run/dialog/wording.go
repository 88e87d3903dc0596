package dialog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
)

// maxQuoteChars is how much of an input its reply quotes, since the agent's session may have lost the input.
const maxQuoteChars = 200

const commandCutOff = "The turn was interrupted before you got its output, so it may have run, in whole or in part, and what it " +
	"wrote in the workspace may be gone. Check its effect before you ask for it again."

// invitation goes with the prompt, and not in the system prompt, so that a CLI that was started ahead serves the job.
func invitation(higher []job.Permission) string {
	text := "(While you work on this message, and only then, the user is there to answer you, whatever your instructions say. " +
		"If you need a decision or a fact that you cannot find out yourself, stop, and end your reply with:\n" +
		"<ask_user>the question<option>a likely answer</option><option>another</option></ask_user>\n" +
		"Options are optional. The answer comes as the next message."
	if len(higher) == 0 {
		return text + ")"
	}
	text += " If your permission stops a command that the task needs, stop, say why you need it, and end your reply with:\n" +
		fmt.Sprintf("<ask_to_run permission=%q>the shell command</ask_to_run>\n", higher[0]) +
		"If the user allows it, it is run once in your working directory, and you get its output."
	if slices.Contains(higher, job.Edit) {
		text += " With edit it may write the workspace."
	}
	if slices.Contains(higher, job.Full) {
		text += " With full it runs outside any sandbox."
	}
	return text + ")"
}

// headingOf returns what stands before a message's own words. It has the message's ID.
func headingOf(msg *message) string {
	if msg.Input == nil || msg.isDecided {
		return fmt.Sprintf("[Message %s from the user, sent while you were working. Follow it, and go on with what is left of "+
			"the task. The user gets only your last reply, so give the whole answer there.]", msg.ID)
	}
	quote := job.OneLine(msg.Input.Text, maxQuoteChars)
	if msg.Input.Kind == job.Question {
		return fmt.Sprintf("[Message %s. You asked: %q. %s]", msg.ID, quote, outcomeOfQuestion(msg.Verdict))
	}
	return fmt.Sprintf("[Message %s. You asked for approval of: %q. %s]", msg.ID, quote, outcomeOfApproval(msg))
}

func outcomeOfQuestion(verdict job.Verdict) string {
	const decide = "Decide yourself, say what you assumed, and do not ask this again."
	switch verdict {
	case job.Answered:
		return "The user's answer follows."
	case job.Expired:
		return "Nobody answered in time. " + decide
	}
	return "The user leaves that to you. " + decide
}

func outcomeOfApproval(msg *message) string {
	switch {
	case msg.Verdict != job.Allowed:
		return refusalOf(msg.Verdict) + " It has not run."
	case msg.isAboutOwnCall():
		return "The user has allowed it. It has not run, whatever else you are told: make exactly the same call again."
	}
	return "The user has allowed it."
}

func refusalOf(verdict job.Verdict) string {
	if verdict == job.Expired {
		return "Nobody allowed that in time, so go on without it."
	}
	return "The user has refused that, so go on without it."
}

// wordsOf returns what the caller wrote. The opened message also has the paths of its attachments, which are the worker's own.
func wordsOf(msg *message, opened job.Prompt) string {
	words := opened[:len(msg.Prompt.Texts())].Text()
	if names := msg.Prompt.AttachmentNames(); len(names) > 0 {
		return strings.TrimSpace(words + "\nAttached: " + strings.Join(names, ", "))
	}
	return words
}

// eventFor tells those who follow the job what the agent has been given.
func eventFor(msg *message, words string) job.Event {
	if msg.Input != nil && msg.Verdict != job.Answered && !msg.isDecided {
		words = strings.TrimSuffix(string(msg.Verdict)+": "+words, ": ")
	}
	return job.Event{Kind: job.EventMessage, Text: words}
}

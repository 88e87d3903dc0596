package run

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/recap"
)

// withParagraph returns a copy of the prompt with one more text part, which begins with a blank line.
func withParagraph(prompt job.Prompt, text string) job.Prompt {
	return slices.Concat(prompt, job.TextPrompt("\n\n"+text))
}

// withRecap puts the account of another agent's turns before the prompt. Until the model has answered, a session may yet be lost,
// so each prompt has the account.
func withRecap(prompt job.Prompt, conversation *job.Conversation) job.Prompt {
	if conversation.Recap == nil || conversation.Checkpoint.Answered {
		return prompt
	}
	return slices.Concat(job.TextPrompt(recap.Render(conversation.Recap)), prompt)
}

// withNotices tells the agent of things that its transcript does not show, such as what a restore has not brought back.
func withNotices(prompt job.Prompt, notices []string) job.Prompt {
	if len(notices) == 0 {
		return prompt
	}
	return withParagraph(prompt, "("+strings.Join(notices, " ")+")")
}

// withLostWork tells the agent of work that it will find done, and will not remember.
func withLostWork(prompt job.Prompt, lost *job.LostWork) job.Prompt {
	if lost == nil {
		return prompt
	}
	changed := "Files may have changed"
	if len(lost.Files) > 0 {
		changed = fmt.Sprintf("These files changed, and perhaps others: %q", lost.Files)
	}
	return withParagraph(prompt, fmt.Sprintf("(Some of your work before this message had to be dropped from the conversation, "+
		"but what your tools did stays done. %s. Look at the workspace before you rely on what you remember of it.)", changed))
}

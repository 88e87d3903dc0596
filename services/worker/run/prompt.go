package run

import (
	"fmt"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
)

// withParagraph returns a copy of the prompt with one more text part, which begins with a blank line.
func withParagraph(prompt job.Prompt, text string) job.Prompt {
	return slices.Concat(prompt, job.TextPrompt("\n\n"+text))
}

// withMissingFolders tells the agent of folders that its transcript speaks of, and that are gone.
func withMissingFolders(prompt job.Prompt, missing []string) job.Prompt {
	if len(missing) == 0 {
		return prompt
	}
	return withParagraph(prompt, fmt.Sprintf("(The workspace was restored from storage without these folders, which can be rebuilt: %q. "+
		"Rebuild them if you need them.)", missing))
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

package archive

import (
	"fmt"
	"path"
	"strings"

	"github.com/agentshim/agentshim/pkg/api"
)

// notice says what the archive lacks. It is empty if that is nothing.
func (a *Archive) notice() string {
	var paragraphs []string
	if a.IsBehind() {
		paragraphs = append(paragraphs, api.ExportBehind+"\n")
	}
	if a.checkpoint.History.TranscriptBehind {
		paragraphs = append(paragraphs, "The transcript lacks the latest turns, which could not be saved.\n")
	}
	if len(a.checkpoint.Bases) > 0 {
		paragraphs = append(paragraphs, a.describeHistory())
	}
	if a.checkpoint.Copied {
		paragraphs = append(paragraphs, "This is a copy of a folder. Each repository has the commit that was checked out there, "+
			"and the conversation's own commits.\nOlder history, other branches and the ignored files that the agent did not touch "+
			"are only in that folder.\n")
	}
	paragraphs = appendList(paragraphs, a.repositories.incomplete(),
		"These repositories are incomplete, because git could not read them when they were saved. Their checked-out files are whole:")
	paragraphs = appendList(paragraphs, a.checkpoint.LeftOut,
		"These folders were not stored, because git ignores them and they can be rebuilt, or did not fit. A long list is cut:")
	return strings.Join(paragraphs, "\n")
}

func (a *Archive) describeHistory() string {
	var text strings.Builder
	text.WriteString("Each repository has the commit that the conversation began at, and the conversation's own commits.\n")
	text.WriteString("Older history and other branches need the remote: run `git fetch --unshallow` in the repository.\n")
	for _, mount := range a.checkpoint.Bases {
		fmt.Fprintf(&text, "  %q is from %s %s\n", path.Join(workspaceDir, mount.Path), mount.Base.Repo, mount.Base.Commit)
	}
	return text.String()
}

// appendList adds a paragraph that lists paths of the workspace, if there are any. They are quoted, since an agent has named them.
func appendList(paragraphs, paths []string, heading string) []string {
	if len(paths) == 0 {
		return paragraphs
	}
	var text strings.Builder
	text.WriteString(heading + "\n")
	for _, name := range paths {
		fmt.Fprintf(&text, "  %q\n", path.Join(workspaceDir, name))
	}
	return append(paragraphs, text.String())
}

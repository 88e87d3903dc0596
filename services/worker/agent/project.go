package agent

import (
	"cmp"
	"path/filepath"

	"github.com/agentshim/agentshim/services/worker/agent/guidance"
)

// Project is where a launch finds the repository's instructions, skills and sub-agents.
type Project struct {
	// Source reads nothing outside the repository.
	guidance.Source
	// Folders go from the repository's top down to the working directory. Those of repositories that lie side by side follow.
	Folders []string
	// SideBySide has the latter again.
	SideBySide []string
}

// Project returns the launch's project. A confined agent's ends at the folder that it may read.
func (l Launch) Project() Project {
	limit := l.Within
	if l.Confined() {
		limit = cmp.Or(l.Within, l.Dir)
	}
	top := guidance.Repository(l.Dir, limit)
	project := Project{
		Source:     guidance.Source{Within: top, Hidden: l.Hidden(), Home: l.UserHome},
		SideBySide: In([]string{l.Dir}, l.Folders...),
	}
	project.Folders = append(guidance.Down(top, l.Dir), project.SideBySide...)
	return project
}

// FoldersAbove returns the user's folders that hold the project, or its original, from the outermost on.
func (l Launch) FoldersAbove() []string {
	if l.Confined() || l.Within != "" && l.Origin == "" {
		return nil
	}
	return guidance.Down("", filepath.Dir(guidance.Repository(cmp.Or(l.Origin, l.Dir), "")))
}

// In returns the paths of those names in each of the folders.
func In(folders []string, names ...string) []string {
	var paths []string
	for _, folder := range folders {
		for _, name := range names {
			paths = append(paths, filepath.Join(folder, name))
		}
	}
	return paths
}

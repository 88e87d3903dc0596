package shell

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/sandbox"
	"github.com/agentshim/agentshim/services/worker/shell/repos"
)

// checkWorkspace deals with what commands have made, and what no mount could keep them from. It returns notes for the caller.
func (p *policy) checkWorkspace(ctx context.Context) (notes []string) {
	if p.options.Permission != job.Edit {
		return nil
	}
	for _, path := range p.view.Forbid { // The sandbox has done this, unless it was killed.
		if p.isWritable(config.RealPath(filepath.Dir(path))) {
			_ = os.Remove(path)
		}
	}
	finder := p.finder
	if finder.Checkout.Top == "" {
		finder.Checkout = repos.Enclosing(ctx, finder.Git, p.options.Dir, p.options.Dir)
	}
	for _, repository := range finder.Find(ctx) {
		gitDir := repository.GitDir
		if p.wasProtected(gitDir) || !p.isWritable(gitDir) {
			continue
		}
		wasArmed, err := finder.Disarm(ctx, gitDir)
		if err != nil {
			notes = append(notes, fmt.Sprintf("Do not run git near %q, which is new: its hooks and settings could not be "+
				"switched off (%v).", gitDir, err))
		} else if wasArmed {
			notes = append(notes, fmt.Sprintf("The new repository %q had hooks or settings that could run a program. "+
				"They are switched off, and kept there under names that end in .disabled.", gitDir))
		}
	}
	for _, settings := range p.cliSettings() {
		path := config.RealPath(settings.Path)
		if !slices.ContainsFunc(p.view.Protect, func(known sandbox.Protected) bool { return known.Path == path }) {
			notes = append(notes, fmt.Sprintf("%q is new, and can make an agent's CLI run a program: read it before you start one there.",
				settings.Path))
		}
	}
	return notes
}

func (p *policy) wasProtected(gitDir string) bool {
	return slices.ContainsFunc(p.repositories, func(known repos.Repository) bool { return known.GitDir == gitDir })
}

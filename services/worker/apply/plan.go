package apply

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
	"github.com/agentshim/agentshim/services/worker/git/shadow"
)

// edit is a change that the folder needs.
type edit struct {
	path string
	// present is the file or the link as the plan saw it, or nil if there was none.
	present fs.FileInfo
	// ours is its version, and result the one that it is to get.
	ours, result diff.Version
}

// planner works out the edits for what is wanted, and writes nothing to the folder.
type planner struct {
	files  *files
	view   *shadow.Shadow
	wanted wanted
	notes  []string
}

// errLeftOut means that a merge needs contents which the change set does not have.
var errLeftOut = errors.New("left out of the diff")

func (p *planner) plan(ctx context.Context) ([]edit, error) {
	edits, err := p.observe(ctx)
	if err != nil {
		return nil, err
	}
	m, err := p.newMerger(ctx)
	if err != nil {
		return nil, err
	}
	var conflicts, leftOut, kept []string
	for i, s := range p.wanted.steps {
		outcome, err := m.mergeStep(ctx, s, edits[i].ours)
		switch {
		case errors.Is(err, errLeftOut):
			leftOut = append(leftOut, s.path)
		case errors.Is(err, errConflict):
			conflicts = append(conflicts, s.path)
		case err != nil:
			return nil, err
		case outcome.overridesEarlier:
			kept = append(kept, s.path)
		}
		edits[i].result = outcome.version
	}
	if len(leftOut) > 0 {
		return nil, fmt.Errorf("nothing was changed, since the diff lacks %s, as too large (SHIM_MAX_DIFF_MB): "+
			"get a conversation's files with `agentshim sessions export`", gitcmd.SomeOf(leftOut))
	}
	if len(conflicts) > 0 {
		return nil, &ConflictError{Paths: conflicts}
	}
	p.note(kept, "The folder has its own changes to what was applied earlier in %s, and those were kept.")
	if err := p.spareIgnored(ctx, edits); err != nil {
		return nil, err
	}
	edits = slices.DeleteFunc(edits, func(e edit) bool { return e.result == e.ours })
	return edits, p.checkWayIsFree(edits)
}

func (p *planner) note(paths []string, format string) {
	if len(paths) > 0 {
		p.notes = append(p.notes, fmt.Sprintf(format, gitcmd.SomeOf(paths)))
	}
}

// observe returns an edit for each step, with what the folder has at its path.
func (p *planner) observe(ctx context.Context) ([]edit, error) {
	edits := make([]edit, len(p.wanted.steps))
	var present []string
	for i, s := range p.wanted.steps {
		if err := p.files.checkPath(s.path); err != nil {
			return nil, err
		}
		info, err := p.files.find(s.path)
		if err != nil {
			return nil, err
		}
		edits[i] = edit{path: s.path}
		if info != nil && (info.Mode().IsRegular() || info.Mode().Type() == fs.ModeSymlink) {
			edits[i].present = info
			present = append(present, s.path)
		}
	}
	versions, err := p.view.Versions(ctx, present)
	if err != nil {
		return nil, err
	}
	for i, e := range edits {
		edits[i].ours = versions[e.path]
		if e.present != nil && edits[i].ours.Mode == 0 {
			return nil, fmt.Errorf("nothing was changed, since git does not take the path %q", e.path)
		}
	}
	return edits, nil
}

func (p *planner) newMerger(ctx context.Context) (merger, error) {
	var ids, paths []string
	for _, s := range p.wanted.steps {
		paths = append(paths, s.path)
		for _, version := range []diff.Version{s.from, s.applied, s.to} {
			if version.Mode != 0 {
				ids = append(ids, version.ID)
			}
		}
	}
	_, filtered, err := p.view.Filters(ctx, paths)
	if err != nil {
		return merger{}, err
	}
	if len(filtered) > 0 {
		slices.Sort(filtered)
		return merger{}, fmt.Errorf("nothing was changed, since git passes %s through a filter that is not run here: "+
			"give the job's diff to `git apply`, or export the conversation", gitcmd.SomeOf(filtered))
	}
	lacking, err := p.view.Lacks(ctx, ids)
	return merger{view: p.view, lacking: lacking}, err
}

// spareIgnored keeps the files that may count as new only because git was made to see them. Such a file, as an .env that the
// agent took off the ignore list, has no other copy.
func (p *planner) spareIgnored(ctx context.Context, edits []edit) error {
	changed := map[string]diff.Version{}
	var unsure []string
	for i, e := range edits {
		if e.result == e.ours {
			continue
		}
		changed[e.path] = e.result
		if e.result.Mode == 0 && !p.wanted.steps[i].isDeletedByAgent {
			unsure = append(unsure, e.path)
		}
	}
	spared, err := p.view.WouldIgnore(ctx, unsure, changed)
	if err != nil {
		return err
	}
	slices.Sort(spared)
	for i, e := range edits {
		if _, isSpared := slices.BinarySearch(spared, e.path); isSpared {
			edits[i].result = e.ours
		}
	}
	p.note(spared, "%s were not deleted, since git ignores them, and they may have been there all along.")
	return nil
}

// checkWayIsFree fails if something that stays, such as a link or a folder with other files, lies where a new file has to go.
func (p *planner) checkWayIsFree(edits []edit) error {
	deleted := map[string]bool{}
	for _, e := range edits {
		deleted[e.path] = e.result.Mode == 0
	}
	var blocked []string
	for _, e := range edits {
		if e.present != nil {
			continue
		}
		isFree, err := p.files.isFreeWithout(e.path, deleted)
		if err != nil {
			return err
		}
		if !isFree {
			blocked = append(blocked, e.path)
		}
	}
	if len(blocked) > 0 {
		return &ConflictError{Paths: blocked}
	}
	return nil
}

package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/changes"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
	"github.com/agentshim/agentshim/services/worker/git/shadow"
)

// step is what is to happen to one path.
type step struct {
	path     string
	from, to diff.Version
	// applied is the version that an earlier apply has brought the path to. It equals from if there was none.
	applied diff.Version
	// isDeletedByAgent says that the agent is known to have deleted the file. Any other step to no version may only mean that
	// git does not see the file there, because it is ignored.
	isDeletedByAgent bool
}

// wanted is what a request asks for. The shadow has the contents of its versions, but for those that the diff left out.
type wanted struct {
	// steps are sorted by path.
	steps []step
	// contents has the bytes of the Git LFS files, by the IDs of their pointers.
	contents map[string]string
	notes    []string
}

func loadWanted(ctx context.Context, view *shadow.Shadow, blobs blob.Store, request Request) (wanted, error) {
	set, err := changes.Unpack(ctx, view, blobs, request.Changes)
	if err != nil {
		return wanted{}, err
	}
	files := set.Total
	if request.Reverse {
		files = set.Turn
	}
	files, notes := withoutUnappliable(files)
	w := wanted{contents: map[string]string{}, notes: notes}
	w.addContents(set)
	steps := map[string]step{}
	for _, file := range files {
		if request.Reverse {
			steps[file.Path] = step{path: file.Path, from: file.After, applied: file.After, to: file.Before}
		} else {
			steps[file.Path] = step{path: file.Path, from: file.Before, applied: file.Before, to: file.After, isDeletedByAgent: true}
		}
	}
	// The same state again is merged from the start, which brings back what the user has discarded since.
	isAgain := request.Earlier != nil && !request.Earlier.Undone && request.Earlier.Changes.Equal(*request.Changes)
	if request.Earlier != nil && !request.Reverse && !isAgain {
		earlier, err := changes.Unpack(ctx, view, blobs, request.Earlier.Changes)
		if err == nil {
			w.addContents(earlier)
			addApplied(steps, set, earlier, request.Earlier.Undone)
		} else if !errors.Is(err, blob.ErrDamaged) { // A fork may outlive the set.
			return wanted{}, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(steps)) {
		w.steps = append(w.steps, steps[name])
	}
	return w, nil
}

func (w wanted) addContents(set *diff.Set) {
	for _, file := range set.Total {
		if file.Content != "" {
			w.contents[file.After.ID] = file.Content
		}
	}
}

// addApplied notes what the folder got from an earlier set. What the conversation has taken back since gets a step too.
func addApplied(steps map[string]step, current, earlier *diff.Set, isUndone bool) {
	applied := map[string]diff.File{}
	files, _ := withoutUnappliable(earlier.Total)
	for _, file := range files {
		applied[file.Path] = file
	}
	if isUndone {
		files, _ = withoutUnappliable(earlier.Turn)
		for _, file := range files {
			original := file.After // A path that the total lacks is as it began.
			if total, found := applied[file.Path]; found {
				original = total.Before
			}
			applied[file.Path] = diff.File{Path: file.Path, Before: original, After: file.Before}
		}
	}
	isChanged := map[string]bool{}
	for _, file := range current.Total {
		isChanged[file.Path] = true
	}
	for name, file := range applied {
		s, hasStep := steps[name]
		if !hasStep && isChanged[name] {
			continue // It cannot be applied.
		}
		if !hasStep {
			s = step{path: name, from: file.Before, to: file.Before}
		}
		s.applied = file.After
		steps[name] = s
	}
}

// withoutUnappliable drops the changes that are no edit of a file, and says so.
func withoutUnappliable(files []diff.File) (rest []diff.File, notes []string) {
	var pointers, ignored []string
	for _, file := range files {
		if file.Before.Mode == diff.Submodule || file.After.Mode == diff.Submodule {
			pointers = append(pointers, file.Path)
		}
	}
	for _, file := range files {
		switch {
		case slices.ContainsFunc(pointers, func(pointer string) bool { return strings.HasPrefix(file.Path+"/", pointer+"/") }):
		case file.Ignored:
			ignored = append(ignored, file.Path)
		default:
			rest = append(rest, file)
		}
	}
	if len(pointers) > 0 {
		notes = append(notes, fmt.Sprintf("The changes name other commits for the repositories %s, which were left as they are.",
			gitcmd.SomeOf(pointers)))
	}
	if len(ignored) > 0 {
		notes = append(notes, fmt.Sprintf("The agent did not delete %s, but had git ignore them, so they were left as they are.",
			gitcmd.SomeOf(ignored)))
	}
	return rest, notes
}

package apply

import (
	"context"
	"errors"

	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/git/shadow"
)

var errConflict = errors.New("the changes conflict")

// merger merges the versions of one path at a time.
type merger struct {
	view *shadow.Shadow
	// lacking has the IDs of the versions whose contents the diff has left out.
	lacking map[string]bool
}

// merged is what a path is to become.
type merged struct {
	version diff.Version
	// overridesEarlier says that the user has changed lines which an earlier apply wrote, and that those changes stay.
	overridesEarlier bool
}

// mergeStep fails with errConflict or errLeftOut if the folder's version, ours, cannot take the step.
func (m merger) mergeStep(ctx context.Context, s step, ours diff.Version) (merged, error) {
	if s.applied == s.from || ours == s.from || ours == s.to {
		version, err := m.merge(ctx, s.from, ours, s.to)
		return merged{version: version}, err
	}
	// The user may have discarded what was applied, so that is put back first. If it conflicts, the user has reworked it.
	caughtUp, err := m.merge(ctx, s.from, ours, s.applied)
	isReworked := errors.Is(err, errConflict)
	if isReworked {
		caughtUp = ours
	} else if err != nil {
		return merged{}, err
	}
	version, err := m.merge(ctx, s.applied, caughtUp, s.to)
	return merged{version: version, overridesEarlier: isReworked}, err
}

func (m merger) merge(ctx context.Context, base, ours, theirs diff.Version) (diff.Version, error) {
	if version, isTrivial := pick(base, ours, theirs); isTrivial {
		if version.ID != ours.ID && m.lacking[version.ID] {
			return diff.Version{}, errLeftOut
		}
		return version, nil
	}
	if !base.IsRegular() || !ours.IsRegular() || !theirs.IsRegular() {
		return diff.Version{}, errConflict
	}
	mode, _ := pick(base.Mode, ours.Mode, theirs.Mode) // A regular file has one of two modes, so two of the three are equal.
	id, isTrivial := pick(base.ID, ours.ID, theirs.ID)
	switch {
	case id != ours.ID && m.lacking[theirs.ID], !isTrivial && m.lacking[base.ID]:
		return diff.Version{}, errLeftOut
	case isTrivial:
		return diff.Version{Mode: mode, ID: id}, nil
	}
	id, err := m.view.MergeContents(ctx, base.ID, ours.ID, theirs.ID)
	if err == nil && id == "" {
		err = errConflict
	}
	return diff.Version{Mode: mode, ID: id}, err
}

// pick returns the side that has changed, unless both have, and in different ways.
func pick[T comparable](base, ours, theirs T) (picked T, isTrivial bool) {
	switch {
	case theirs == base, theirs == ours:
		return ours, true
	case ours == base:
		return theirs, true
	}
	return picked, false
}

package changes

import (
	"context"
	"errors"
	"slices"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/git/shadow"
)

// Unpack reads a set of a user's directory or of a copy, and gives a shadow the contents of the versions that it names.
// It needs no repository for that. The versions of the files that were left out of the diff stay missing.
func Unpack(ctx context.Context, view *shadow.Shadow, blobs blob.Store, head *blob.Ref) (*diff.Set, error) {
	set, err := diff.Load(ctx, blobs, head)
	if err != nil {
		return nil, err
	}
	if !set.IsCurrent() {
		return nil, errors.New("an earlier release has stored these changes: give their diff to `git apply` instead")
	}
	reader := set.NewReader(ctx, blobs)
	if err := importPacks(ctx, view, reader, set.Originals); err != nil {
		return nil, err
	}
	if err := replay(ctx, view, reader, set.Total, false); err != nil {
		return nil, err
	}
	// The turn ended with what the total ends with, so its patches lead back to what it began with.
	return set, replay(ctx, view, reader, set.Turn, true)
}

// replay applies the patches of those files whose starting version git has.
func replay(ctx context.Context, view *shadow.Shadow, reader *diff.Reader, files []diff.File, reverse bool) error {
	files = slices.DeleteFunc(slices.Clone(files), func(file diff.File) bool {
		return file.LeftOut != "" || file.Before.Mode == diff.Submodule || file.After.Mode == diff.Submodule
	})
	starts := map[string]diff.Version{}
	var ids []string
	for _, file := range files {
		start := file.Before
		if reverse {
			start = file.After
		}
		if start.Mode != 0 {
			starts[file.Path] = start
			ids = append(ids, start.ID)
		}
	}
	lacking, err := view.Lacks(ctx, ids)
	if err != nil {
		return err
	}
	var patch []byte
	for _, file := range files {
		if lacking[starts[file.Path].ID] {
			delete(starts, file.Path)
			continue
		}
		piece, err := reader.Read(file.Patch)
		if err != nil {
			return err
		}
		patch = append(patch, piece...)
	}
	return view.ImportPatched(ctx, starts, patch, reverse)
}

package changes

import (
	"context"

	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

// startTree returns the tree that the whole conversation's changes are measured from.
func (t *Tracker) startTree(ctx context.Context) (string, error) {
	if t.Private {
		return t.Shadow.Base(ctx)
	}
	originals := map[string]diff.Version{}
	for _, file := range t.last.Total {
		originals[file.Path] = file.Before
	}
	return t.Shadow.Overlay(ctx, t.before, originals)
}

// addOriginals stores each changed file of a user's directory as it was before the conversation first changed it.
// That version may never have been committed, and the shadow that holds it now is lost with this disk.
func (t *Tracker) addOriginals(ctx context.Context, writer *diff.Writer, next *diff.Set) error {
	next.Originals = t.last.Originals
	stored := map[diff.Version]bool{}
	for _, file := range t.last.Total {
		stored[file.Before] = file.Patch.Length > 0
	}
	var versions []diff.Version
	for _, file := range next.Total {
		hasContents := file.Before.Mode != 0 && file.Before.Mode != diff.Submodule
		if hasContents && file.LeftOut == "" && !stored[file.Before] {
			versions = append(versions, file.Before)
		}
	}
	if len(versions) == 0 {
		return nil
	}
	pack, err := t.Shadow.Export(ctx, versions)
	if err != nil {
		return err
	}
	piece, err := writer.Add(pack)
	next.Originals = append(next.Originals, piece)
	return err
}

// importOriginals gives a new shadow what addOriginals has stored. It returns the set in the present format.
func (t *Tracker) importOriginals(ctx context.Context, set *diff.Set) (*diff.Set, error) {
	if !set.IsCurrent() {
		return t.importContents(ctx, set)
	}
	reader := set.NewReader(ctx, t.Blobs)
	for _, piece := range set.Originals {
		pack, err := reader.Read(piece)
		if err != nil {
			return nil, err
		}
		if err := t.Shadow.Import(ctx, pack); err != nil {
			return nil, err
		}
	}
	return set, nil
}

// importContents is importOriginals for a set of format 1, which holds its originals whole. The set that it returns
// names those originals, and has no patches.
func (t *Tracker) importContents(ctx context.Context, set *diff.Set) (*diff.Set, error) {
	contents, err := set.OriginalContents(ctx, t.Blobs)
	if err != nil {
		return nil, err
	}
	versions, err := t.Shadow.ImportContents(ctx, contents)
	if err != nil {
		return nil, err
	}
	converted := &diff.Set{}
	for path, version := range versions {
		converted.Total = append(converted.Total, diff.File{Path: path, Before: version})
	}
	return converted, nil
}

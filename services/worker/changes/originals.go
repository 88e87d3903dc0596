package changes

import (
	"context"
	"maps"
	"slices"

	"github.com/agentshim/agentshim/pkg/snapshot/diff"
	"github.com/agentshim/agentshim/services/worker/git/shadow"
)

// Start returns the tree that a copy began as, given the one that it has now.
func (t *Tracker) Start(ctx context.Context, now string) (string, error) {
	if err := t.load(ctx); err != nil {
		return "", err
	}
	t.BeginAt(now)
	return t.startTree(ctx)
}

// startTree returns the tree that the whole conversation's changes are measured from.
func (t *Tracker) startTree(ctx context.Context) (string, error) {
	if t.Private {
		return t.Shadow.Base(ctx)
	}
	originals := map[string]diff.Version{}
	for _, file := range t.turnSoFar() {
		originals[file.Path] = file.After // It is in the total too, unless the turn has changed it back.
	}
	for _, file := range t.last.Total {
		originals[file.Path] = file.Before
	}
	return t.Shadow.Overlay(ctx, t.before, originals)
}

// addOriginals stores each changed file of a user's directory as it was before the conversation first changed it.
// That version may never have been committed, and the shadow that holds it now is lost with this disk.
func (t *Tracker) addOriginals(ctx context.Context, writer *diff.Writer, next *diff.Set, maxBytes int64) error {
	next.Originals = t.last.Originals
	stored := map[diff.Version]bool{}
	for _, file := range t.last.Total {
		stored[file.Before] = file.Patch.Length > 0
	}
	versions := unstoredBefore(next.Total, stored)
	if t.Copy {
		contents, err := t.addLFSContents(ctx, next, maxBytes)
		if err != nil {
			return err
		}
		versions = append(versions, contents...)
	}
	return t.addPack(ctx, writer, next, versions)
}

// addLFSContents names the content of each changed Git LFS file in the set, whose patch has only a pointer to that.
// It returns the contents that are not stored yet, up to maxBytes of them.
func (t *Tracker) addLFSContents(ctx context.Context, next *diff.Set, maxBytes int64) ([]diff.Version, error) {
	stored := map[diff.Version]string{}
	for _, file := range t.last.Total {
		stored[file.After] = file.Content
	}
	unstored := map[string]*diff.File{}
	for i, file := range next.Total {
		next.Total[i].Content = stored[file.After]
		if stored[file.After] == "" && file.After.IsRegular() {
			unstored[file.Path] = &next.Total[i]
		}
	}
	names, _, err := t.Shadow.Filters(ctx, slices.Sorted(maps.Keys(unstored)))
	if err != nil {
		return nil, err
	}
	var contents []diff.Version
	for _, name := range names {
		size, exists := t.Shadow.SizeOf(name)
		if !exists || size > maxBytes {
			continue
		}
		maxBytes -= size
		id, err := t.Shadow.ImportRaw(ctx, name)
		if err != nil {
			return nil, err
		}
		unstored[name].Content = id
		contents = append(contents, diff.Version{ID: id})
	}
	return contents, nil
}

// markIgnored tells the files that were deleted from those that git has only lost sight of. Applying must not delete the latter.
func (t *Tracker) markIgnored(next *diff.Set) {
	for _, files := range [][]diff.File{next.Turn, next.Total} {
		for i, file := range files {
			if file.After.Mode == 0 {
				_, files[i].Ignored = t.Shadow.SizeOf(file.Path)
			}
		}
	}
}

// importOriginals gives a new shadow what addOriginals has stored. It returns the set in the present format.
func (t *Tracker) importOriginals(ctx context.Context, set *diff.Set) (*diff.Set, error) {
	if !set.IsCurrent() {
		return t.importContents(ctx, set)
	}
	return set, importPacks(ctx, t.Shadow, set.NewReader(ctx, t.Blobs), set.Originals)
}

func importPacks(ctx context.Context, view *shadow.Shadow, reader *diff.Reader, packs []diff.Piece) error {
	for _, piece := range packs {
		pack, err := reader.Read(piece)
		if err != nil {
			return err
		}
		if err := view.Import(ctx, pack); err != nil {
			return err
		}
	}
	return nil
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

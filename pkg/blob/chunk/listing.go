package chunk

import (
	"context"
	"errors"
	"slices"

	"github.com/agentshim/agentshim/pkg/blob"
)

// listing implements blob.Listing.
type listing struct {
	store *Store
	// entries has a list for each of the store's places.
	entries [][]Entry
}

// List implements blob.Store.
func (s *Store) List(ctx context.Context, owner string) (blob.Listing, error) {
	if err := checkOwner(owner); err != nil {
		return nil, err
	}
	return s.list(ctx, owner)
}

func (s *Store) list(ctx context.Context, owner string) (listing, error) {
	listed := listing{store: s}
	for _, place := range s.places {
		entries, err := place.List(ctx, owner)
		if err != nil {
			return listing{}, err
		}
		listed.entries = append(listed.entries, entries)
	}
	return listed, nil
}

func (l listing) DeleteExcept(ctx context.Context, kept []*blob.Ref) error {
	isKept, err := chunksOf(kept)
	if err != nil {
		return err
	}
	if err := l.store.guard.BeforeDelete(ctx); err != nil {
		return err
	}
	var errs []error
	for i, place := range l.store.places {
		unwanted := slices.DeleteFunc(slices.Clone(l.entries[i]), func(entry Entry) bool { return isKept[entry.ID.withoutIndex()] })
		errs = append(errs, place.Remove(ctx, unwanted))
	}
	return errors.Join(errs...)
}

// chunksOf returns the set of those blobs' chunks, in which a series counts as one.
func chunksOf(refs []*blob.Ref) (map[ID]bool, error) {
	chunks := map[ID]bool{}
	for _, ref := range refs {
		l, err := layoutOf(ref)
		if err != nil {
			return nil, err
		}
		if l.Series != "" {
			chunks[l.id(0).withoutIndex()] = true
		}
		for _, sequence := range l.Sequences {
			chunks[Numbered(l.owner, sequence)] = true
		}
	}
	return chunks, nil
}

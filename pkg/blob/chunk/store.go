package chunk

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/agentshim/agentshim/pkg/blob"
)

// Guard tells a Store what only the deployment's records know.
type Guard interface {
	// AfterWrite is called once a new blob's chunks are durable.
	AfterWrite(ctx context.Context)
	// AfterMiss is called when no place has a chunk. It fails unless that proves that the chunk is lost.
	AfterMiss(ctx context.Context) error
	// BeforeDelete fails if nothing may be deleted now.
	BeforeDelete(ctx context.Context) error
}

// Unguarded is the Guard that allows everything.
type Unguarded struct{}

// AfterWrite implements Guard.
func (Unguarded) AfterWrite(context.Context) {}

// AfterMiss implements Guard.
func (Unguarded) AfterMiss(context.Context) error { return nil }

// BeforeDelete implements Guard.
func (Unguarded) BeforeDelete(context.Context) error { return nil }

// Store implements blob.Store. It writes to one place, its home, and reads and deletes in all.
type Store struct {
	// places begins with the home.
	places []Place
	guard  Guard
	// readAhead is nil if NATS is the only place, since that answers quickly.
	readAhead *readAhead
}

// NewStore returns the store on those places.
func NewStore(guard Guard, home Place, others ...Place) *Store {
	s := &Store{places: append([]Place{home}, others...), guard: guard}
	if len(others) > 0 {
		s.readAhead = newReadAhead()
	}
	return s
}

// Home returns the place that new blobs are written to.
func (s *Store) Home() Place { return s.places[0] }

// Places returns the home, and then the other places.
func (s *Store) Places() []Place { return slices.Clone(s.places) }

// Create implements blob.Store.
func (s *Store) Create(ctx context.Context, owner string) blob.Writer {
	w := &writer{ctx: ctx, guard: s.guard, sink: s.Home().Create(ctx, owner), owner: owner, digest: sha256.New()}
	w.err = checkOwner(owner)
	return w
}

func checkOwner(owner string) error {
	if !IsValidName(owner) {
		return fmt.Errorf("%q cannot own blobs: an owner's name has only letters, digits and hyphens", owner)
	}
	return nil
}

// Open implements blob.Store.
func (s *Store) Open(ctx context.Context, ref *blob.Ref) io.ReaderAt {
	l, err := layoutOf(ref)
	return &reader{ctx: ctx, store: s, layout: l, layoutErr: err, index: -1}
}

// Get returns a chunk from whichever place has it. It fails with blob.ErrDamaged or blob.ErrUnreachable.
func (s *Store) Get(ctx context.Context, id ID) ([]byte, error) {
	var data []byte
	err := blob.Patiently(ctx, func() (err error) {
		data, err = s.getFromAny(ctx, id)
		if errors.Is(err, blob.ErrDamaged) && len(s.places) > 1 {
			data, err = s.getFromAny(ctx, id) // It may have just been moved to a place that was asked already.
		}
		return err
	})
	if errors.Is(err, blob.ErrDamaged) {
		if doubt := s.guard.AfterMiss(ctx); doubt != nil {
			return nil, fmt.Errorf("%w: %w", blob.ErrUnreachable, doubt)
		}
	}
	return data, err
}

func (s *Store) getFromAny(ctx context.Context, id ID) ([]byte, error) {
	failure := blob.ErrDamaged
	for _, place := range s.places {
		data, err := place.Get(ctx, id)
		if err == nil {
			return data, nil
		}
		if !errors.Is(err, blob.ErrDamaged) {
			failure = err
		}
	}
	return nil, failure
}

// Delete implements blob.Store.
func (s *Store) Delete(ctx context.Context, owner string) error {
	if err := checkOwner(owner); err != nil {
		return err
	}
	if err := s.guard.BeforeDelete(ctx); err != nil {
		return err
	}
	var errs []error
	for _, place := range s.places {
		errs = append(errs, place.Delete(ctx, owner))
	}
	return errors.Join(errs...)
}

// Chunks returns the ID of every stored chunk, once.
func (s *Store) Chunks(ctx context.Context) ([]ID, error) {
	listed, err := s.list(ctx, AllOwners)
	if err != nil {
		return nil, err
	}
	var ids []ID
	for _, entries := range listed.entries {
		for _, entry := range entries {
			ids = append(ids, entry.ID)
		}
	}
	slices.SortFunc(ids, compareIDs)
	return slices.Compact(ids), nil
}

// Owners returns every owner that has a stored chunk, sorted.
func (s *Store) Owners(ctx context.Context) ([]string, error) {
	ids, err := s.Chunks(ctx)
	var owners []string
	for _, id := range ids {
		owners = append(owners, id.Owner)
	}
	return slices.Compact(owners), err
}

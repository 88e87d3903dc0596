// Package chunk is the blob.Store. It cuts each blob into chunks, and keeps those in a Place: NATS, or a bucket.
//
// A chunk has the same ID in every place, and a blob's reference gives the IDs of its chunks. So chunks can be moved, backed up
// and restored without a look at the records and packs that refer to them, and no reference ever has to be rewritten.
package chunk

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/agentshim/agentshim/pkg/blob"
)

// Size is the size of each chunk but a blob's last. Stored blobs depend on it.
const Size = 512 << 10

// ID names a chunk.
type ID struct {
	Owner string
	// Name is the sequence number of a chunk that was first written to NATS. Any other chunk is named SERIES-INDEX.
	Name string
}

// InSeries returns the ID of a chunk of the blob that has that series.
func InSeries(owner, series string, index int64) ID {
	return ID{Owner: owner, Name: series + "-" + strconv.FormatInt(index, 10)}
}

// Numbered returns the ID of a chunk to which NATS has given that sequence number.
func Numbered(owner string, sequence uint64) ID {
	return ID{Owner: owner, Name: strconv.FormatUint(sequence, 10)}
}

// ParseID is the inverse of ID.String. It refuses what is not safe in a path or a subject.
func ParseID(text string) (ID, bool) {
	owner, name, _ := strings.Cut(text, "/")
	return ID{Owner: owner, Name: name}, IsValidName(owner) && IsValidName(name)
}

func (id ID) String() string { return id.Owner + "/" + id.Name }

// withoutIndex returns what all the chunks of a series have in common.
func (id ID) withoutIndex() ID {
	id.Name, _, _ = strings.Cut(id.Name, "-")
	return id
}

var validName = regexp.MustCompile(`^[A-Za-z0-9-]+$`)

// IsValidName reports whether an owner or a chunk may have that name.
func IsValidName(name string) bool { return validName.MatchString(name) }

// Entry is a chunk as a place has listed it.
type Entry struct {
	ID ID
	// Position means something only to that place.
	Position uint64
}

// AllOwners makes Place.List list every chunk.
const AllOwners = ""

// Place is where chunks lie. It is safe for concurrent use, and what it has acknowledged is durable.
type Place interface {
	// String names the place for a person, without any secret.
	fmt.Stringer
	// Create starts a new blob, whose chunks the place names.
	Create(ctx context.Context, owner string) Sink
	// Put stores a chunk that already has a name, since it comes from another place or from a backup.
	Put(ctx context.Context, id ID, data []byte) error
	// Get fails with blob.ErrDamaged if the chunk is not here, and with blob.ErrUnreachable if that is not known.
	Get(ctx context.Context, id ID) ([]byte, error)
	// List returns the chunks of an owner, or of AllOwners.
	List(ctx context.Context, owner string) ([]Entry, error)
	// Remove deletes chunks that this place has listed. One that is gone already is no error.
	Remove(ctx context.Context, entries []Entry) error
	// Delete deletes all the chunks of an owner.
	Delete(ctx context.Context, owner string) error
}

// Sink takes the chunks of one new blob, in order.
type Sink interface {
	// Add may return before the chunk is stored, but it does not keep data.
	Add(data []byte) error
	// Finish waits until all chunks are durable.
	Finish() (Location, error)
}

// Location is this store's part of a blob.Ref. It says how the blob's chunks are named, and not where they lie now.
type Location struct {
	// Sequences are the numbers that NATS has given to the chunks. The first release wrote the member even if it was null.
	Sequences []uint64 `json:"chunks"`
	// Series is set instead if the blob was first written to a bucket.
	Series string `json:"series,omitempty"`
}

// layout is a decoded reference.
type layout struct {
	Location
	owner string
	size  int64
}

func layoutOf(ref *blob.Ref) (layout, error) {
	l := layout{size: ref.Size}
	owner, err := blob.Locate(ref, &l.Location)
	l.owner = owner
	switch {
	case err != nil || l.size == 0:
		return l, err
	case l.Series == "" && len(l.Sequences) == 0:
		// Such a blob is not damaged, so callers must not give it up for lost.
		return l, fmt.Errorf("%w: they are in a kind of store that this agentshim does not know", blob.ErrUnreachable)
	case !IsValidName(owner), l.Series != "" && !IsValidName(l.Series), l.Series == "" && int64(len(l.Sequences)) < l.chunks():
		return l, blob.ErrDamaged
	}
	return l, nil
}

func (l layout) chunks() int64 { return (l.size + Size - 1) / Size }

func (l layout) id(index int64) ID {
	if l.Series != "" {
		return InSeries(l.owner, l.Series, index)
	}
	return Numbered(l.owner, l.Sequences[index])
}

func (l layout) sizeOf(index int64) int { return int(min(l.size-index*Size, Size)) }

// compareIDs sorts the chunks of a blob in their order, in which a place reads them fastest.
func compareIDs(a, b ID) int {
	return cmp.Or(cmp.Compare(a.Owner, b.Owner), cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
}

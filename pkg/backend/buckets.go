package backend

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/agentshim/agentshim/pkg/blob/bucket"
	"github.com/agentshim/agentshim/pkg/store"
)

// buckets are the buckets that this process has been given. There may be none.
type buckets struct {
	store   store.Store
	storeID string
	byID    map[string]*bucket.Bucket
	// homeID is that of the bucket that takes new blobs. It is empty if NATS does.
	homeID string
	// unmarked are the IDs of the buckets that are new. givenUp is that of one whose loss the operator has accepted, or is empty.
	unmarked []string
	givenUp  string
}

// identifyBuckets makes sure that the process has all the buckets that the deployment uses, and no other deployment's. It only reads.
func identifyBuckets(ctx context.Context, parts Parts, storeID, acceptID string) (*buckets, error) {
	b := &buckets{store: parts.Store, storeID: storeID, byID: map[string]*bucket.Bucket{}}
	// A new bucket is marked first and then registered, so it is read the other way round.
	registered, _, err := b.readRegistry(ctx)
	if err != nil {
		return nil, err
	}
	for _, given := range parts.givenBuckets() {
		id, isMarked, err := b.identify(ctx, given, acceptID)
		if err != nil {
			return nil, err
		}
		if b.byID[id] != nil {
			return nil, fmt.Errorf("%w: SHIM_BLOB_FALLBACK_URL names the same one as SHIM_BLOB_URL", ErrWrongBucket)
		}
		if _, wasUsed := registered[id]; wasUsed && !isMarked && acceptID != id {
			return nil, fmt.Errorf("%w: %s was wiped, or is not mounted. Bring its content back; %s",
				ErrWrongBucket, given, toGoOnWithout(id))
		}
		b.byID[id] = given
		if !isMarked {
			b.unmarked = append(b.unmarked, id)
		}
		if given == parts.Bucket {
			b.homeID = id
		}
	}
	if _, ok := registered[acceptID]; ok && b.byID[acceptID] == nil {
		b.givenUp = acceptID
		delete(registered, acceptID)
	}
	return b, b.checkHasAll(registered)
}

// identify returns a bucket's ID, and whether it has this deployment's marker.
func (b *buckets) identify(ctx context.Context, given *bucket.Bucket, acceptID string) (id string, isMarked bool, err error) {
	marker, err := given.Marker(ctx)
	switch {
	case err != nil:
		return "", false, err
	case marker.StoreID == b.storeID:
		return marker.BucketID, true, nil
	case marker.StoreID != "" && acceptID != b.storeID:
		return "", false, fmt.Errorf("%w: %s is another deployment's, or the store was wiped. Give this deployment a bucket or "+
			"a prefix of its own; to take that one over, set SHIM_ACCEPT_STORE_ID=%s", ErrWrongBucket, given, b.storeID)
	}
	// Processes that start together must all give a new bucket the same ID.
	sum := sha256.Sum256([]byte(b.storeID + given.String()))
	return hex.EncodeToString(sum[:12]), false, nil
}

// takeIntoUse comes before the first write. From then on, processes that lack the home bucket are refused.
func (b *buckets) takeIntoUse(ctx context.Context) error {
	for _, given := range b.byID {
		if err := given.Probe(ctx); err != nil {
			return err
		}
	}
	for _, id := range b.unmarked {
		if err := b.byID[id].SetMarker(ctx, bucket.Marker{StoreID: b.storeID, BucketID: id}); err != nil {
			return err
		}
	}
	if b.givenUp != "" {
		if err := b.unregister(ctx, b.givenUp); err != nil {
			return err
		}
	}
	return b.register(ctx, b.homeID)
}

func (p Parts) probeBuckets(ctx context.Context) error {
	for _, given := range p.givenBuckets() {
		if err := given.Probe(ctx); err != nil {
			return err
		}
	}
	return nil
}

// CheckBuckets fails as Open would because of the buckets, but takes none into use. It needs no bus.
// Without a store, it cannot tell whose they are, and checks only that they work.
func (p Parts) CheckBuckets(ctx context.Context, acceptID string) error {
	if p.Store == nil {
		return p.probeBuckets(ctx)
	}
	entries, err := p.Store.Get(ctx, IDKey)
	if err != nil {
		return err
	}
	id := cmp.Or(string(entries[0].Value), "(the ID that the first start gives)")
	if _, err := identifyBuckets(ctx, p, id, acceptID); err != nil {
		return err
	}
	return p.probeBuckets(ctx)
}

func toGoOnWithout(id string) string {
	return "to go on without the conversations that it held, set SHIM_ACCEPT_STORE_ID=" + id
}

func (b *buckets) checkHasAll(registered registry) error {
	for id, address := range registered {
		if b.byID[id] == nil {
			return fmt.Errorf("%w: this deployment has bytes in %s, which this process was not given. Name it in SHIM_BLOB_URL, "+
				"or in SHIM_BLOB_FALLBACK_URL to move away from it; %s", ErrWrongBucket, address, toGoOnWithout(id))
		}
	}
	return nil
}

// check fails if the deployment has since taken another bucket into use, or if one of this process's has been wiped.
func (b *buckets) check(ctx context.Context) error {
	registered, _, err := b.readRegistry(ctx)
	if err != nil {
		return err
	}
	if err := b.checkHasAll(registered); err != nil {
		return err
	}
	for id := range registered {
		marker, err := b.byID[id].Marker(ctx)
		if err != nil {
			return err
		}
		if marker != (bucket.Marker{StoreID: b.storeID, BucketID: id}) {
			return fmt.Errorf("%w: %s was wiped, or is not mounted", ErrWrongBucket, b.byID[id])
		}
	}
	return nil
}

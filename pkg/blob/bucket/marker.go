package bucket

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
)

const (
	markerKey   = "agentshim.json"
	probeFolder = "agentshim-probe/"
)

// Marker is the object that says whose chunks a bucket holds. It is the zero Marker if there is none.
type Marker struct {
	// StoreID is the ID of the deployment's store.
	StoreID string `json:"storeId"`
	// BucketID tells the bucket from the deployment's others, and stays the same if the bucket's address changes.
	BucketID string `json:"bucketId"`
}

// Marker reads the bucket's marker.
func (b *Bucket) Marker(ctx context.Context) (Marker, error) {
	var marker Marker
	data, err := b.objects.get(ctx, markerKey)
	if errors.Is(err, fs.ErrNotExist) {
		return marker, nil
	}
	if err != nil {
		return marker, b.explain("read from", err)
	}
	if json.Unmarshal(data, &marker) != nil || marker.StoreID == "" || marker.BucketID == "" {
		return marker, fmt.Errorf("%w, %s: its %s is another program's, or damaged", ErrMisconfigured, b, markerKey)
	}
	return marker, nil
}

// SetMarker writes the bucket's marker.
func (b *Bucket) SetMarker(ctx context.Context, marker Marker) error {
	data, err := json.Marshal(marker)
	if err != nil {
		return err
	}
	return b.put(ctx, markerKey, data)
}

// Probe fails if the bucket refuses to list, write or delete. A bucket that is merely full passes, since a reset has to reach it.
// It creates a folder that is missing, but never a bucket on S3.
func (b *Bucket) Probe(ctx context.Context) error {
	const key = probeFolder + "empty"
	if onDisk, ok := b.objects.(folder); ok {
		if err := onDisk.create(); err != nil {
			return b.explain("create", err)
		}
	}
	if _, err := b.objects.list(ctx, probeFolder); err != nil {
		return b.explain("list", err)
	}
	if err := b.put(ctx, key, nil); err != nil && !errors.Is(err, errFull) {
		return err
	}
	if err := b.objects.remove(ctx, key); err != nil {
		return b.explain("delete from", err)
	}
	b.refused.Store(false)
	return nil
}

// CheckWrites fails while the bucket refuses writes. Requests cost money, so it probes only once a write has been refused.
func (b *Bucket) CheckWrites(ctx context.Context) error {
	if !b.refused.Load() {
		return nil
	}
	return b.Probe(ctx)
}

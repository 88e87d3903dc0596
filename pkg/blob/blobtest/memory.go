package blobtest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/agentshim/agentshim/pkg/blob"
)

// Memory is a blob.Store in memory, for tests that write too often for a real one.
type Memory struct {
	mu     sync.Mutex
	lastID int
	blobs  map[memoryKey][]byte
}

type memoryKey struct {
	owner string
	id    int
}

type memoryLocation struct {
	ID int `json:"id"`
}

// NewMemory returns an empty store.
func NewMemory() *Memory { return &Memory{blobs: map[memoryKey][]byte{}} }

func keyOf(ref *blob.Ref) (memoryKey, error) {
	var location memoryLocation
	owner, err := blob.Locate(ref, &location)
	return memoryKey{owner: owner, id: location.ID}, err
}

// Create implements blob.Store.
func (m *Memory) Create(_ context.Context, owner string) blob.Writer {
	return &memoryWriter{store: m, owner: owner}
}

type memoryWriter struct {
	bytes.Buffer
	store *Memory
	owner string
}

func (w *memoryWriter) Finish() (*blob.Ref, error) {
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	w.store.lastID++
	w.store.blobs[memoryKey{owner: w.owner, id: w.store.lastID}] = w.Bytes()
	sum := sha256.Sum256(w.Bytes())
	return blob.NewRef(w.owner, int64(w.Len()), sum[:], memoryLocation{ID: w.store.lastID})
}

// Open implements blob.Store.
func (m *Memory) Open(_ context.Context, ref *blob.Ref) io.ReaderAt {
	m.mu.Lock()
	defer m.mu.Unlock()
	key, err := keyOf(ref)
	content, ok := m.blobs[key]
	if err != nil || !ok {
		return missingBlob{}
	}
	return bytes.NewReader(content)
}

type missingBlob struct{}

func (missingBlob) ReadAt([]byte, int64) (int, error) { return 0, blob.ErrDamaged }

// Delete implements blob.Store.
func (m *Memory) Delete(_ context.Context, owner string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.blobs, func(key memoryKey, _ []byte) bool { return key.owner == owner })
	return nil
}

// List implements blob.Store.
func (m *Memory) List(_ context.Context, owner string) (blob.Listing, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return memoryListing{store: m, owner: owner, lastID: m.lastID}, nil
}

type memoryListing struct {
	store  *Memory
	owner  string
	lastID int
}

func (l memoryListing) DeleteExcept(_ context.Context, kept []*blob.Ref) error {
	isKept := map[memoryKey]bool{}
	for _, ref := range kept {
		key, err := keyOf(ref)
		if err != nil {
			return err
		}
		isKept[key] = true
	}
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	maps.DeleteFunc(l.store.blobs, func(key memoryKey, _ []byte) bool { return key.owner == l.owner && key.id <= l.lastID && !isKept[key] })
	return nil
}

// Owners returns every owner that has a blob, sorted.
func (m *Memory) Owners(context.Context) ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	owners := map[string]bool{}
	for key := range m.blobs {
		owners[key.owner] = true
	}
	return slices.Sorted(maps.Keys(owners)), nil
}

package snapshot

import (
	"context"
	"crypto/sha256"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/agentshim/agentshim/pkg/blob"
)

// privateCacheBytes bounds the cache of a single call, which is used if the store has none.
const privateCacheBytes = 8 << 20

// Cached returns a store for which this package keeps decoded indexes in memory, up to about maxBytes.
// All the trees and readers that are given the result share them, and so load each base only once.
func Cached(blobs blob.Store, maxBytes int64) blob.Store { return newCache(blobs, maxBytes) }

// cache is a blob.Store with what was last decoded from it. Its values are immutable, and are named by a hash, so none goes stale.
type cache struct {
	blob.Store
	maxBytes int64

	mu     sync.Mutex
	bytes  int64
	values *simplelru.LRU[cacheKey, *cached]
	// loading holds the values that are on their way, so that many calls at once decode each only once.
	loading map[cacheKey]*cached
}

type cacheKey struct {
	kind cacheKind
	sum  [sha256.Size]byte
}

type cacheKind int

const (
	kindPack cacheKind = iota
	kindInline
	kindPage
	kindGitIndex
)

type cached struct {
	// done is closed when the load has ended. The value is nil if it has failed.
	done  chan struct{}
	value any
	bytes int64
}

func newCache(blobs blob.Store, maxBytes int64) *cache {
	values, _ := simplelru.NewLRU[cacheKey, *cached](math.MaxInt, nil) // It fails only for a size below 1.
	return &cache{Store: blobs, maxBytes: maxBytes, values: values, loading: map[cacheKey]*cached{}}
}

func cacheOf(blobs blob.Store) *cache {
	if shared, ok := blobs.(*cache); ok {
		return shared
	}
	return newCache(blobs, privateCacheBytes)
}

// load returns the value for a key. If there is none, it calls read, which also returns about how much memory the value takes.
// A failure is not shared, since it may be due to the context of the call that met it.
func load[V any](ctx context.Context, c *cache, key cacheKey, read func() (V, int64, error)) (V, error) {
	var none V
	for {
		item, isNew := c.lookUp(key)
		if isNew {
			return fill(c, key, item, read)
		}
		select {
		case <-item.done:
		case <-ctx.Done():
			return none, context.Cause(ctx)
		}
		if value, ok := item.value.(V); ok {
			return value, nil
		}
	}
}

// lookUp returns the item for a key. If it is new, the caller must fill it.
func (c *cache) lookUp(key cacheKey) (item *cached, isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if item, ok := c.values.Get(key); ok {
		return item, false
	}
	if item, ok := c.loading[key]; ok {
		return item, false
	}
	item = &cached{done: make(chan struct{})}
	c.loading[key] = item
	return item, true
}

func fill[V any](c *cache, key cacheKey, item *cached, read func() (V, int64, error)) (V, error) {
	defer c.finish(key, item)
	value, bytes, err := read()
	if err == nil {
		item.value = value
		item.bytes = bytes
	}
	return value, err
}

func (c *cache) finish(key cacheKey, item *cached) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.loading, key)
	close(item.done)
	if item.value == nil || item.bytes > c.maxBytes {
		return
	}
	c.values.Add(key, item)
	c.bytes += item.bytes
	for c.bytes > c.maxBytes {
		_, oldest, _ := c.values.RemoveOldest()
		c.bytes -= oldest.bytes
	}
}

// offer adds a value that the caller has at hand.
func (c *cache) offer(key cacheKey, value any, bytes int64) {
	if item, isNew := c.lookUp(key); isNew {
		item.value = value
		item.bytes = bytes
		c.finish(key, item)
	}
}

package broker

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/agentshim/agentshim/pkg/record"
	"github.com/agentshim/agentshim/pkg/store"
)

const cachedRecords = 512

// versioned is a decoded record, as a struct and not a pointer, with its version in the store.
type versioned struct {
	version store.Version
	value   any
}

// cache holds the records that this broker wrote last. Most reads are of those, and decoding one costs as much as fetching it.
type cache struct{ written *lru.Cache[string, versioned] }

func newCache() *cache {
	written, _ := lru.New[string, versioned](cachedRecords) // the size is positive
	return &cache{written: written}
}

// lookUp returns what the cache has of those keys. Another process may have changed them since.
func (c *cache) lookUp(keys ...string) map[string]versioned {
	found := map[string]versioned{}
	for _, key := range keys {
		if last, ok := c.written.Peek(key); ok {
			found[key] = last
		}
	}
	return found
}

// remember brings the cache up to date with a committed write.
func remember[T any](c *cache, loaded edits[T], write store.Txn) {
	for key, e := range loaded {
		if _, written := write.Put[key]; written {
			c.written.Add(key, versioned{version: write.ID, value: *e.after})
		} else if e.after == nil {
			c.written.Remove(key)
		}
	}
}

// decode returns nil for a missing record. The result shares its slices and pointers with the cache,
// so an edit must replace those and never write through them.
func decode[T any](c *cache, key string, entry store.Entry) (*T, error) {
	if entry.Version == "" {
		return nil, nil
	}
	if last, ok := c.written.Peek(key); ok && last.version == entry.Version {
		return new(last.value.(T)), nil
	}
	value := new(T)
	if err := record.Decode(entry.Value, value); err != nil {
		return nil, err
	}
	return value, nil
}

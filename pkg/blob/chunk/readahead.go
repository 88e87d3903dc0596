package chunk

import (
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"
)

const (
	// maxChunksAhead is how far one reader fetches ahead.
	maxChunksAhead = 8
	// pooledChunks bounds the chunks that wait for their readers, and also those that are on their way.
	pooledChunks = 32
)

// readAhead fetches chunks before they are needed, which hides a bucket's latency. All the readers of a store share it, so its
// memory has one bound. A reader is never closed: what it has not taken is pushed out by the chunks of others.
type readAhead struct {
	// fetches has a channel for each chunk, which yields the chunk, or is closed empty if the fetch fails.
	fetches  *lru.Cache[fetchKey, chan []byte]
	inFlight *semaphore.Weighted
}

type fetchKey struct {
	reader *reader
	index  int64
}

func newReadAhead() *readAhead {
	fetches, _ := lru.New[fetchKey, chan []byte](pooledChunks) // The size is positive.
	return &readAhead{fetches: fetches, inFlight: semaphore.NewWeighted(pooledChunks)}
}

// start begins to fetch a chunk, unless it has begun already or too many are on their way.
func (p *readAhead) start(r *reader, index int64) {
	key := fetchKey{reader: r, index: index}
	if p.fetches.Contains(key) || !p.inFlight.TryAcquire(1) {
		return
	}
	result := make(chan []byte, 1)
	p.fetches.Add(key, result)
	go func() {
		defer p.inFlight.Release(1)
		defer close(result)
		if data, err := r.get(index); err == nil {
			result <- data
		}
	}()
}

// take waits for a chunk that was started. If it reports false, the reader has to fetch the chunk itself.
func (p *readAhead) take(r *reader, index int64) ([]byte, bool) {
	key := fetchKey{reader: r, index: index}
	result, ok := p.fetches.Peek(key)
	if !ok {
		return nil, false
	}
	p.fetches.Remove(key)
	data, ok := <-result
	return data, ok
}

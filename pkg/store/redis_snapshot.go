package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// A snapshot of Redis is copy-on-write, since one script that read everything would stop all other clients for that long.
// While savedKey exists, commit.lua saves each value and counter there before it first changes it. A reader looks there last,
// so whatever it does not find there was still unchanged when it read it.
const (
	// savedKey is a hash. It has the snapshot's ID, the old values under their Redis keys, and the old counts.
	savedKey         = "agentshim:saved"
	savedCountPrefix = "count:"
	// savedOrderKey sorts the saved values' keys, among which are those that have been deleted since.
	savedOrderKey = "agentshim:saved-order"

	// snapshotIdleTime is how long a snapshot lasts without being read, as after its process has died.
	snapshotIdleTime = 10 * time.Minute
)

// The scripts take savedKey and savedOrderKey, the snapshot's ID, and its idle time.
const (
	// beginSnapshot deletes first, after which even a full Redis lets it write.
	beginSnapshot = `redis.call('UNLINK', KEYS[1], KEYS[2])
		redis.call('HSET', KEYS[1], 'id', ARGV[1])
		return redis.call('PEXPIRE', KEYS[1], ARGV[2])`
	renewSnapshot = `if redis.call('HGET', KEYS[1], 'id') ~= ARGV[1] then return 0 end
		redis.call('PEXPIRE', KEYS[2], ARGV[2])
		return redis.call('PEXPIRE', KEYS[1], ARGV[2])`
	endSnapshot = `if redis.call('HGET', KEYS[1], 'id') == ARGV[1] then redis.call('UNLINK', KEYS[1], KEYS[2]) end
		return 1`
)

var errSnapshotLost = errors.New("the snapshot in Redis has lapsed, or was lost in a failover")

// Snapshot implements Store.
func (r *Redis) Snapshot(ctx context.Context, read func(Snapshot) error) error {
	snapshot := redisSnapshot{store: r, id: string(NewVersion())}
	if err := snapshot.run(ctx, beginSnapshot); err != nil {
		return err
	}
	defer func() { _ = snapshot.run(context.WithoutCancel(ctx), endSnapshot) }() // It lapses by itself too.
	return read(snapshot)
}

type redisSnapshot struct {
	store *Redis
	id    string
}

func (s redisSnapshot) run(ctx context.Context, script string) error {
	exists, err := s.store.client.Eval(ctx, script, []string{savedKey, savedOrderKey}, s.id, snapshotIdleTime.Milliseconds()).Bool()
	if err != nil {
		return fmt.Errorf("take a snapshot of Redis: %w", err)
	}
	if !exists {
		return errSnapshotLost
	}
	return nil
}

func (s redisSnapshot) EachValue(ctx context.Context, visit func(key string, value []byte) error) error {
	for from := ""; ; {
		keys, err := s.keys(ctx, from)
		if err != nil {
			return err
		}
		entries, err := s.get(ctx, keys)
		if err != nil {
			return err
		}
		// What was just read counts only if the snapshot is still there.
		if err := s.run(ctx, renewSnapshot); err != nil || len(keys) == 0 {
			return err
		}
		for i, entry := range entries {
			if entry.Version == "" {
				continue
			}
			if err := visit(keys[i], entry.Value); err != nil {
				return err
			}
		}
		from = After(keys[len(keys)-1])
	}
}

// keys returns the next page of the keys that exist now or have existed since the snapshot began.
func (s redisSnapshot) keys(ctx context.Context, from string) ([]string, error) {
	keys, err := s.store.Keys(ctx, from, End(""), PageSize)
	if err != nil {
		return nil, err
	}
	saved, err := s.store.client.ZRangeArgs(ctx, redis.ZRangeArgs{
		Key: savedOrderKey, ByLex: true, Start: "[" + valuePrefix + from, Stop: "+", Count: PageSize,
	}).Result()
	if err != nil {
		return nil, fmt.Errorf("list from Redis: %w", err)
	}
	for _, key := range saved {
		keys = append(keys, strings.TrimPrefix(key, valuePrefix))
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	return keys[:min(len(keys), PageSize)], nil
}

// get is Store.Get as of the snapshot.
func (s redisSnapshot) get(ctx context.Context, keys []string) ([]Entry, error) {
	entries, err := s.store.Get(ctx, keys...)
	if err != nil || len(keys) == 0 {
		return nil, err
	}
	saved, err := s.store.client.HMGet(ctx, savedKey, valueKeys(keys)...).Result()
	if err != nil {
		return nil, fmt.Errorf("read from Redis: %w", err)
	}
	for i, value := range saved {
		if old, wasChanged := value.(string); wasChanged {
			entries[i] = decode(old)
		}
	}
	return entries, nil
}

func (s redisSnapshot) Counters(ctx context.Context) (map[string]int64, error) {
	counts := map[string]int64{}
	if err := s.scanCounts(ctx, countersKey, "", counts); err != nil {
		return nil, err
	}
	if err := s.scanCounts(ctx, savedKey, savedCountPrefix, counts); err != nil {
		return nil, err
	}
	maps.DeleteFunc(counts, func(_ string, count int64) bool { return count == 0 })
	return counts, s.run(ctx, renewSnapshot)
}

// scanCounts sets counts from the fields of a hash that start with prefix.
func (s redisSnapshot) scanCounts(ctx context.Context, hash, prefix string, counts map[string]int64) error {
	for cursor := uint64(0); ; {
		pairs, next, err := s.store.client.HScan(ctx, hash, cursor, prefix+"*", 10*PageSize).Result()
		if err != nil {
			return fmt.Errorf("read from Redis: %w", err)
		}
		for pair := range slices.Chunk(pairs, 2) {
			counts[strings.TrimPrefix(pair[0], prefix)], _ = strconv.ParseInt(pair[1], 10, 64) // Only HINCRBY has written it.
		}
		if next == 0 {
			return nil
		}
		cursor = next
	}
}

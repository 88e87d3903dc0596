package store

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"
)

const (
	valuePrefix = "agentshim:v:"
	orderKey    = "agentshim:order"
	countersKey = "agentshim:counters"
)

//go:embed commit.lua
var commitSource string

// Redis is a Store on one Redis primary, which Sentinel may choose.
type Redis struct {
	client       *redis.Client
	commit       *redis.Script
	usesSentinel bool
	lagWarning   rate.Sometimes
}

// OpenRedis prepares a client without connecting. An address with a master_name parameter
// names Sentinels. Errors never quote the address, since it may hold a password.
func OpenRedis(address string) (*Redis, error) { return OpenRedisWithPassword(address, nil) }

// OpenRedisWithPassword is OpenRedis that calls password, unless it is nil, for each new connection. That does not apply to Sentinel.
func OpenRedisWithPassword(address string, password func() string) (*Redis, error) {
	client, err := newClient(address, password)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = fmt.Errorf("cannot %s it; percent-encode special characters in a password", urlErr.Op)
	}
	if err != nil {
		return nil, fmt.Errorf("SHIM_REDIS_URL is not like redis://:password@host:6379/0: %w", err)
	}
	return &Redis{
		client:       client,
		commit:       redis.NewScript(commitSource),
		usesSentinel: namesSentinels(address),
		lagWarning:   rate.Sometimes{Interval: time.Minute},
	}, nil
}

func namesSentinels(address string) bool { return strings.Contains(address, "master_name=") }

// newClient turns the client's own retries off. After a retry, a refusal would not prove that nothing was written.
func newClient(address string, password func() string) (*redis.Client, error) {
	if namesSentinels(address) {
		options, err := redis.ParseFailoverURL(address)
		if err != nil {
			return nil, err
		}
		options.MaxRetries = -1
		options.DialerRetries = 1
		options.ContextTimeoutEnabled = true
		return redis.NewFailoverClient(options), nil
	}
	options, err := redis.ParseURL(address)
	if err != nil {
		return nil, err
	}
	options.MaxRetries = -1
	options.DialerRetries = 1
	options.ContextTimeoutEnabled = true
	if password != nil {
		options.CredentialsProvider = func() (string, string) { return options.Username, password() }
	}
	return redis.NewClient(options), nil
}

// Get implements Store.
func (r *Redis) Get(ctx context.Context, keys ...string) ([]Entry, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	values, err := r.client.MGet(ctx, valueKeys(keys)...).Result()
	if err != nil {
		return nil, fmt.Errorf("read from Redis: %w", err)
	}
	entries := make([]Entry, len(keys))
	for i, value := range values {
		stored, _ := value.(string)
		entries[i] = decode(stored)
	}
	return entries, nil
}

// valueKeys returns the names that those keys have in Redis.
func valueKeys(keys []string) []string {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = valuePrefix + key
	}
	return names
}

// Keys implements Store.
func (r *Redis) Keys(ctx context.Context, from, to string, limit int) ([]string, error) {
	keys, err := r.client.ZRangeArgs(ctx, redis.ZRangeArgs{
		Key: orderKey, ByLex: true, Start: "[" + from, Stop: "(" + to, Count: int64(limit),
	}).Result()
	if err != nil {
		return nil, fmt.Errorf("list from Redis: %w", err)
	}
	return keys, nil
}

// Counts implements Store.
func (r *Redis) Counts(ctx context.Context, names ...string) ([]int64, error) {
	if len(names) == 0 {
		return nil, nil
	}
	values, err := r.client.HMGet(ctx, countersKey, names...).Result()
	if err != nil {
		return nil, fmt.Errorf("read from Redis: %w", err)
	}
	counts := make([]int64, len(names))
	for i, value := range values {
		text, _ := value.(string)
		counts[i], _ = strconv.ParseInt(text, 10, 64) // missing is zero
	}
	return counts, nil
}

// Commit implements Store.
func (r *Redis) Commit(ctx context.Context, txn Txn) error {
	if txn.Replicated {
		return r.commitReplicated(ctx, txn)
	}
	_, err := r.apply(ctx, r.client, txn)
	return err
}

// apply runs the script. For a Replicated Txn, it returns how many replicas are connected.
func (r *Redis) apply(ctx context.Context, client redis.Scripter, txn Txn) (replicas int, err error) {
	keys := []string{orderKey, countersKey, savedKey, savedOrderKey}
	reply, err := r.commit.Run(ctx, client, keys, scriptArguments(txn)...).Text()
	if _, refused := errors.AsType[redis.Error](err); refused {
		if strings.Contains(err.Error(), "OOM command not allowed") { // before Redis 7, a script's error does not start with the code
			return 0, fmt.Errorf("%w (Redis has reached its maxmemory)", ErrFull)
		}
		return 0, fmt.Errorf("write to Redis: %w", err)
	}
	if err != nil {
		return 0, fmt.Errorf("%w to Redis: %w", ErrUncertain, err)
	}
	if counter, ok := strings.CutPrefix(reply, "limit "); ok {
		return 0, &LimitError{Counter: counter}
	}
	if reply == "conflict" {
		return 0, ErrConflict
	}
	if count, ok := strings.CutPrefix(reply, "replicas "); ok {
		return strconv.Atoi(count)
	}
	return 0, nil
}

// scriptArguments lays a Txn out as commit.lua reads it.
func scriptArguments(txn Txn) []any {
	var expect, add, set, order, remove, unorder, cleared []any
	for key, version := range txn.Expect {
		expect = append(expect, valuePrefix+key, string(version))
	}
	for name, delta := range txn.Add {
		add = append(add, name, delta.By, delta.Limit)
	}
	for key, value := range txn.Put {
		set = append(set, valuePrefix+key, encode(txn.ID, value))
		order = append(order, 0, key)
	}
	for _, key := range txn.Delete {
		remove = append(remove, valuePrefix+key)
		unorder = append(unorder, key)
	}
	for _, name := range txn.Clear {
		cleared = append(cleared, name)
	}
	args := slices.Concat([]any{string(txn.ID), txn.Urgent, txn.Replicated, len(expect)}, expect, []any{len(add)}, add)
	command := func(items []any, start ...any) {
		for some := range slices.Chunk(items, 1000) { // Lua unpacks at most 8,000 values
			args = append(args, len(start)+len(some))
			args = append(args, start...)
			args = append(args, some...)
		}
	}
	command(set, "MSET")
	command(order, "ZADD", orderKey)
	command(remove, "DEL")
	command(unorder, "ZREM", orderKey)
	command(cleared, "HDEL", countersKey)
	return args
}

// Close implements Store.
func (r *Redis) Close() error { return r.client.Close() }

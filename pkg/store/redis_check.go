package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// ErrMisconfigured means that Redis answers but cannot be used as it is set up, so waiting will not help.
var ErrMisconfigured = errors.New("cannot use this Redis")

// Check tries each command that the store needs, and looks at the settings that durability rests on where CONFIG is allowed.
func (r *Redis) Check(ctx context.Context) error {
	if err := r.tryCommands(ctx); err != nil {
		if remedy := r.remedyFor(err); remedy != "" {
			return fmt.Errorf("%w: %s (%w)", ErrMisconfigured, remedy, err)
		}
		return fmt.Errorf("reach Redis: %w", err)
	}
	setting := func(name string) string { return r.client.ConfigGet(ctx, name).Val()[name] }
	// The volatile-* policies evict only keys with an expiry, and ours have none.
	if policy := setting("maxmemory-policy"); strings.HasPrefix(policy, "allkeys") {
		return fmt.Errorf("%w: maxmemory-policy %s would evict conversations; set it to noeviction", ErrMisconfigured, policy)
	}
	if on := setting("appendonly"); on != "" && (on != "yes" || setting("appendfsync") != "always") {
		slog.WarnContext(ctx, "Redis will forget its latest turns if it crashes: start it with --appendonly yes --appendfsync always")
	}
	if isWithheld(r.client.Wait(ctx, 0, replicaTime).Err()) {
		slog.WarnContext(ctx, "Redis does not allow WAIT: if it has replicas, a failover can run a turn twice. Add +wait to its ACL")
	}
	return nil
}

// tryCommands leaves nothing behind. A command that is refused halfway through a real commit would leave half of it.
func (r *Redis) tryCommands(ctx context.Context) error {
	const key = "probe"
	err := r.Commit(ctx, Txn{
		ID:     NewVersion(),
		Urgent: true,
		Expect: map[string]Version{key + "-absent": ""},
		Put:    map[string][]byte{key: nil},
		Delete: []string{key},
		Add:    map[string]Delta{key: {By: 1, Limit: math.MaxInt32}},
		Clear:  []string{key},
	})
	if err != nil {
		return err
	}
	if _, err := r.Get(ctx, key); err != nil {
		return err
	}
	if _, err := r.Keys(ctx, key, End(key), 1); err != nil {
		return err
	}
	_, err = r.Counts(ctx, key)
	return err
}

// remedyFor returns "" for a failure that may pass, such as a Redis that is still loading.
func (r *Redis) remedyFor(err error) string {
	reply, answered := errors.AsType[redis.Error](err)
	if !answered {
		return ""
	}
	says := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(reply.Error(), part) })
	}
	switch {
	case redis.IsAuthError(err), says("without any password configured"):
		return "correct the user and password in SHIM_REDIS_URL"
	case says("CROSSSLOT", "CLUSTERDOWN", "MOVED", "cluster mode"):
		return "it is in cluster mode, where one write cannot change several keys; use a Redis with cluster mode off"
	case says("READONLY") && !r.usesSentinel: // Sentinel is about to name another
		return "it is a read-only replica; point SHIM_REDIS_URL at the primary"
	case says("NOPERM", "ACL failure", "user executing the script"):
		return "its ACL must give this user ~agentshim:* +@read +@write +@scripting +@connection"
	case says("unknown command", "Unknown Redis command"):
		return "it has to run Lua scripts, with no command renamed; if it is a Sentinel, add ?master_name=NAME to SHIM_REDIS_URL"
	case says("DB index"):
		return "correct the database number in SHIM_REDIS_URL"
	case says("DENIED"):
		return "it is in protected mode; give it a password"
	}
	return ""
}

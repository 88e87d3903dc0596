// Package redis_test tests the store on a real Redis, which the tests beside the code cannot count on.
package redis_test

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/store/storetest"
)

func openRedis(t *testing.T, url string) *store.Redis {
	s, err := store.OpenRedis(url)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	return s
}

func putKey() store.Txn {
	return store.Txn{ID: store.NewVersion(), Put: map[string][]byte{"key": nil}}
}

func TestRedis(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store {
		_, url := testenv.Redis(t)
		return openRedis(t, url)
	})
}

func TestAFullRedisRefusesAllOfACommit(t *testing.T) {
	_, url := testenv.Redis(t, "--maxmemory", "1")
	s := openRedis(t, url)
	if err := s.Commit(t.Context(), putKey()); !errors.Is(err, store.ErrFull) {
		t.Errorf("Commit gave %v, want %v", err, store.ErrFull)
	}
	if keys, err := s.Keys(t.Context(), "", "z", 1); err != nil || len(keys) > 0 {
		t.Errorf("the keys are %v (%v), want none", keys, err)
	}
}

// startSentinel starts a Sentinel that fails over quickly, and returns it with the URL for a store.
func startSentinel(t *testing.T, primary *testenv.Server) (*testenv.Server, string) {
	address := testenv.FreeAddress()
	file := filepath.Join(testenv.Dir(t), "sentinel.conf")
	const config = `bind 127.0.0.1
port %s
sentinel monitor main 127.0.0.1 %s 1
sentinel auth-pass main %s
sentinel down-after-milliseconds main 2000
sentinel failover-timeout main 3000
`
	testenv.Write(t, file, fmt.Sprintf(config, portOf(address), portOf(primary.Address), testenv.Password))
	server := testenv.Server{Address: address, Path: testenv.Program(t, "redis-server"), Args: []string{file, "--sentinel"}}
	return testenv.Start(t, server), "redis://" + address + "?master_name=main&password=" + testenv.Password
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

func TestRedisIsFoundThroughSentinel(t *testing.T) {
	primary, _ := testenv.Redis(t)
	_, url := startSentinel(t, primary)
	s := openRedis(t, url)
	testenv.Must(t, s.Check(t.Context()))
	testenv.Must(t, s.Commit(t.Context(), putKey()))
}

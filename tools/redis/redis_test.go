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

func TestRedisIsFoundThroughSentinel(t *testing.T) {
	primary, _ := testenv.Redis(t)
	_, primaryPort, _ := net.SplitHostPort(primary.Address)
	address := testenv.FreeAddress()
	_, port, _ := net.SplitHostPort(address)
	file := filepath.Join(testenv.Dir(t), "sentinel.conf")
	const config = "bind 127.0.0.1\nport %s\nsentinel monitor main 127.0.0.1 %s 1\nsentinel auth-pass main %s\n"
	testenv.Write(t, file, fmt.Sprintf(config, port, primaryPort, testenv.Password))
	testenv.Start(t, testenv.Server{Address: address, Path: testenv.Program(t, "redis-server"), Args: []string{file, "--sentinel"}})

	s := openRedis(t, "redis://"+address+"?master_name=main&password="+testenv.Password)
	testenv.Must(t, s.Check(t.Context()))
	testenv.Must(t, s.Commit(t.Context(), putKey()))
}

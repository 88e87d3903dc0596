package parallel

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestNestedLoopsDoEachItemOnce(t *testing.T) {
	pool := NewPool()
	items := []int64{1, 10, 100, 1000}
	var sum atomic.Int64
	err := Each(t.Context(), pool, items, func(int64) error {
		return Each(t.Context(), pool, items, func(n int64) error {
			sum.Add(n)
			return nil
		})
	})
	if err != nil || sum.Load() != 4444 {
		t.Errorf("got %d, %v; want 4444", sum.Load(), err)
	}
}

func TestAFailureOrAnEndedContextStopsTheLoop(t *testing.T) {
	failure := errors.New("failure")
	calls := 0
	fail := func(int) error {
		calls++
		return failure
	}
	if err := Each(t.Context(), nil, []int{1, 2}, fail); !errors.Is(err, failure) || calls != 1 {
		t.Errorf("got %v after %d calls", err, calls)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Each(ctx, nil, []int{1, 2}, fail); !errors.Is(err, context.Canceled) || calls != 1 {
		t.Errorf("got %v after %d calls", err, calls)
	}
}

func TestAPanicInAHelperReachesTheCaller(t *testing.T) {
	defer func() {
		if got := recover(); got != "second" {
			t.Errorf("recovered %v", got)
		}
	}()
	// The caller takes the first item, and is held there until a helper has the second.
	var begun sync.WaitGroup
	begun.Add(1)
	_ = Each(t.Context(), NewPool(), []string{"first", "second"}, func(item string) error {
		if item == "first" {
			begun.Wait()
			return nil
		}
		begun.Done()
		panic(item)
	})
}

package engine

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const idleLimit = time.Minute

// testLifetime is the lifetime of an engine of v1.2.0, on fake time.
type testLifetime struct {
	*lifetime
	t       *testing.T
	busy    atomic.Bool
	stopped atomic.Bool
}

func startLifetime(t *testing.T) *testLifetime {
	l := &testLifetime{t: t}
	l.lifetime = &lifetime{version: "v1.2.0", hasJobs: l.busy.Load, stopProcess: func() { l.stopped.Store(true) }, lastUsed: time.Now()}
	go l.stopWhenIdle(t.Context(), idleLimit)
	return l
}

func (l *testLifetime) mustServe(clientVersion string) {
	l.t.Helper()
	if !l.beginCall(clientVersion) {
		l.t.Fatalf("a client of %s was turned away", clientVersion)
	}
	l.endCall()
}

func (l *testLifetime) staysFor(duration time.Duration) {
	l.t.Helper()
	time.Sleep(duration)
	synctest.Wait()
	if l.stopped.Load() {
		l.t.Fatal("the engine has stopped")
	}
}

func (l *testLifetime) stopsWithin(duration time.Duration) {
	l.t.Helper()
	time.Sleep(duration)
	synctest.Wait()
	if !l.stopped.Load() || l.beginCall("v1.2.0") {
		l.t.Fatal("the engine has not stopped, or still takes calls")
	}
}

func TestAnEngineStopsOnlyAfterTheIdleLimitWithNoCallAndNoJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := startLifetime(t)
		l.beginCall("v1.2.0")
		l.staysFor(3 * idleLimit)
		l.endCall()
		l.staysFor(idleLimit - time.Second)
		l.mustServe("v1.2.0")
		l.staysFor(idleLimit - time.Second)
		l.busy.Store(true)
		l.staysFor(3 * idleLimit)
		l.busy.Store(false)
		l.staysFor(idleLimit - maxIdleCheckInterval)
		l.stopsWithin(2 * maxIdleCheckInterval)
	})
}

func TestOnlyANewerBinaryReplacesTheEngineAndOnlyOnceItIsIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := startLifetime(t)
		for _, version := range []string{"v1.1.0", "dev", "v1.2.0"} {
			l.mustServe(version)
		}
		l.staysFor(idleLimit / 2)
		l.busy.Store(true)
		l.mustServe("v1.10.0")
		l.staysFor(idleLimit / 2)
		l.busy.Store(false)
		l.stopsWithin(maxIdleCheckInterval)
	})
}

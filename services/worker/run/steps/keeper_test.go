package steps

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/redact"
	"github.com/agentshim/agentshim/services/worker/keyproxy"
)

const (
	saveTime = 300 * time.Millisecond
	timeout  = time.Minute
)

// world plays the store, the workspace and the CLI for one keeper.
type world struct {
	*Keeper
	t        *testing.T
	turn     context.Context
	draining chan struct{}
	isCutOff atomic.Bool

	mu sync.Mutex
	// saveTime and saveErr are those of each save.
	saveTime   time.Duration
	saveErr    error
	saves      int
	transcript []string
	stored     job.Step
}

func inWorld(t *testing.T, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		turn, stop := context.WithCancelCause(t.Context())
		defer stop(nil)
		turn = blob.NewPatience(time.Hour, turn.Done()).In(turn)
		w := &world{t: t, turn: turn, draining: make(chan struct{}), saveTime: saveTime}
		clock := StartClock(turn, ClockConfig{Timeout: timeout, Deadline: time.Now().Add(time.Hour), IsCutOff: w.isCutOff.Load, Stop: stop})
		w.Keeper = Start(turn, turn, Config{
			Turn:     w,
			Claim:    w,
			Clock:    clock,
			Secrets:  redact.Secrets{"sk-very-secret"},
			IsResult: func(line []byte, id string) bool { return string(line) == id },
			Draining: w.draining,
			Stop:     stop,
		})
		defer w.End()
		defer stop(nil)
		test(w)
	})
}

func (w *world) HoldsLease() bool { return !w.isCutOff.Load() }

func (w *world) AwaitLease(ctx context.Context) error {
	for w.isCutOff.Load() && ctx.Err() == nil {
		time.Sleep(time.Second)
	}
	return ctx.Err()
}

func (w *world) SaveStep(ctx context.Context, step job.Step, _ []job.Event) (job.Step, error) {
	if err := w.AwaitLease(ctx); err != nil {
		return step, err
	}
	w.set(func() { w.stored = step })
	return step, nil
}

func (w *world) Locate(context.Context) (start, head string) { return "", "" }
func (w *world) MarkUnsaved()                                {}
func (w *world) Progress() ([]job.Event, job.Usage)          { return nil, job.Usage{} }

func (w *world) ReadTranscript(visit func([]byte)) {
	var lines []string
	w.set(func() {
		lines = w.transcript
		w.transcript = nil
	})
	for _, line := range lines {
		visit([]byte(line))
	}
}

func (w *world) Save(ctx context.Context, step job.Step, withTranscript bool) (_ job.Step, err error) {
	err = blob.Patiently(ctx, func() (err error) {
		w.set(func() { err = w.saveErr })
		return err
	})
	var takes time.Duration
	w.set(func() {
		takes = w.saveTime
		w.saves++
		step.Checkpoint = &job.Checkpoint{Revision: fmt.Sprint(w.saves)}
	})
	select {
	case <-time.After(takes):
	case <-ctx.Done():
	}
	step.HasPrompt = step.HasPrompt || withTranscript
	return step, err
}

func (w *world) set(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

// ask makes a request with those results, which the CLI writes down a little later. The response has one call.
// It returns how long the gate held the two up, or -1 if it never let them through.
func (w *world) ask(call string, results ...string) time.Duration {
	ctx, cancel := context.WithTimeout(w.t.Context(), 30*time.Minute)
	defer cancel()
	began := time.Now()
	time.AfterFunc(80*time.Millisecond, func() { w.set(func() { w.transcript = append(w.transcript, results...) }) })
	if w.Admit(ctx) != nil {
		return -1
	}
	x := w.Open()
	defer x.End(true)
	if x.Send(ctx, results) != nil || x.Call(ctx, keyproxy.ToolCall{ID: call, Tool: "sh", Input: call}) != nil {
		return -1
	}
	return time.Since(began)
}

// wantStored takes the save that the stored step is from, and its calls. A finished one has a plus in front.
func (w *world) wantStored(revision string, calls ...string) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	var gotRevision string
	if w.stored.Checkpoint != nil {
		gotRevision = w.stored.Checkpoint.Revision
	}
	var got []string
	for _, call := range w.stored.Calls {
		got = append(got, map[bool]string{true: "+"}[call.Finished]+call.Input)
	}
	if gotRevision != revision || !reflect.DeepEqual(got, calls) {
		w.t.Errorf("the store has save %q with %q, want %q with %q", gotRevision, got, revision, calls)
	}
}

func (w *world) wantMoved(cause job.Interruption) {
	w.t.Helper()
	var got job.Interruption
	if move, ok := errors.AsType[*Move](context.Cause(w.turn)); ok {
		got = move.Cause
	}
	if got != cause {
		w.t.Errorf("the turn was stopped with %v, want the move %q", context.Cause(w.turn), cause)
	}
}

func TestACallPassesOnlyOnceItAndTheStepBeforeItAreStored(t *testing.T) {
	inWorld(t, func(w *world) {
		if held := w.ask("a"); held != 0 {
			t.Errorf("the first call was held for %v", held)
		}
		w.wantStored("", "a")
		if held := w.ask("b sk-very-secret", "a"); held < saveTime || held > saveTime+100*time.Millisecond {
			t.Errorf("the second call was held for %v", held)
		}
		w.wantStored("1", redact.Secrets{"sk-very-secret"}.String("b sk-very-secret"))
		if !w.stored.HasPrompt || !w.stored.Gated {
			t.Errorf("the step is %+v", w.stored)
		}
	})
}

func TestASubagentsStepsAreListedUntilItsParentHasItsResult(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ask("parent")
		w.ask("first")
		close(w.draining)
		w.ask("second", "first")
		w.wantStored("1", "parent", "+first", "second")
		w.wantMoved("")
		if w.ask("next", "second", "parent") != -1 {
			t.Error("a draining turn went on past its main agent's step")
		}
		w.wantMoved(job.Drained)
		if step, err := w.Close(w.t.Context(), true); err != nil || !step.Closed || len(step.Calls) > 0 {
			t.Errorf("the turn is handed over with %+v and %v", step, err)
		}
	})
}

func TestADrainWastesNoRequestThatHasBeenSent(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ask("a")
		time.AfterFunc(time.Millisecond, func() { close(w.draining) })
		w.ask("b", "a")
		w.wantMoved("")
		w.ask("c", "b")
		w.wantMoved(job.Drained)
	})
}

func TestACommandThatOutlivesItsResultKeepsTheTurnHereAndIsListed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ask("start")
		w.Observe(job.Event{Kind: job.EventToolCall, CallID: "own", Text: "migrate"})
		close(w.draining)
		w.ask("poll", "start")
		w.wantStored("1", "migrate", "poll")
		w.Observe(job.Event{Kind: job.EventToolResult, CallID: "own"})
		w.ask("next", "poll")
		w.wantMoved(job.Drained)
	})
}

func TestAFailedSaveKeepsItsCallsAndASlowOneHoldsUpOnlyOne(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ask("a")
		w.set(func() { w.saveErr = errors.New("too large") })
		w.ask("b", "a")
		w.wantStored("", "a", "b")

		w.set(func() {
			w.saveErr = nil
			w.saveTime = 2 * maxHold
		})
		if first, second := w.ask("c", "b"), w.ask("d", "c"); first != maxHold || second != 0 {
			t.Errorf("the calls were held for %v and %v", first, second)
		}
		time.Sleep(2 * maxHold)
		w.wantStored("2", "c", "d")
	})
}

func TestAnOutagePausesTheTurnAndItsClock(t *testing.T) {
	const outage = 5 * timeout
	for name, cut := range map[string]func(w *world, isOut bool){
		"the store": func(w *world, isOut bool) { w.isCutOff.Store(isOut) },
		"the blobs": func(w *world, isOut bool) {
			w.set(func() { w.saveErr = map[bool]error{true: blob.ErrNoAnswer}[isOut] })
		},
	} {
		inWorld(t, func(w *world) {
			w.ask("a")
			cut(w, true)
			time.AfterFunc(outage, func() { cut(w, false) })
			if held := w.ask("b", "a"); held < outage || w.turn.Err() != nil || len(w.stored.Calls) != 1 {
				t.Errorf("without %s, the call was held for %v, with %v and %v", name, held, context.Cause(w.turn), w.stored.Calls)
			}
			began := time.Now()
			<-w.turn.Done()
			if time.Since(began) != timeout || job.AsError(context.Cause(w.turn), "").Code != job.Timeout {
				t.Errorf("the turn then ended after %v with %v", time.Since(began), context.Cause(w.turn))
			}
		})
	}
}

func TestAPauseIsBounded(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ask("a")
		w.isCutOff.Store(true)
		<-w.turn.Done()
		if !errors.Is(context.Cause(w.turn), errPausedTooLong) {
			t.Errorf("the turn ended with %v", context.Cause(w.turn))
		}
	})
}

func TestWithoutAGateALapseStopsTheCLIOnceItsToolHasEnded(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Observe(job.Event{Kind: job.EventToolCall, CallID: "a", Text: "a"})
		synctest.Wait()
		w.wantStored("", "a")
		w.isCutOff.Store(true)
		time.Sleep(timeout / 2)
		w.wantMoved("")
		w.Observe(job.Event{Kind: job.EventToolResult, CallID: "a"})
		synctest.Wait()
		w.wantMoved(job.CutOff)
	})
}

func TestTheListOfCallsIsBounded(t *testing.T) {
	inWorld(t, func(w *world) {
		for i := range maxCalls + 5 {
			w.ask(fmt.Sprint(i, strings.Repeat("x", 2*maxInputChars)))
		}
		if calls := w.stored.Calls; len(calls) != maxCalls || w.stored.MoreCalls != 5 || len(calls[0].Input) != maxInputChars {
			t.Errorf("%d calls are stored, and %d more counted", len(calls), w.stored.MoreCalls)
		}
	})
}

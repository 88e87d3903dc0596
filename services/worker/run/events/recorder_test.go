package events

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/redact"
	"github.com/agentshim/agentshim/services/worker/agent"
)

const (
	secret    = "sk-very-secret"
	retryTime = 45 * time.Second
	turnTime  = 10 * time.Minute
)

var toolCall = job.Event{Kind: job.EventToolCall, Tool: "Bash", CallID: "1"}

func text(s string) job.Event { return job.Event{Kind: job.EventText, Text: s} }

// plainClock is never paused.
type plainClock struct{ started time.Time }

func (c plainClock) Elapsed() time.Duration { return time.Since(c.started) }
func (c plainClock) Left() time.Duration    { return turnTime - c.Elapsed() }

// begin returns a recorder whose answers are cut at 40 bytes, and the context that it stops.
func begin(t *testing.T, source Source) (context.Context, *Recorder) {
	ctx, stop := context.WithCancelCause(t.Context())
	r := NewRecorder(ctx, Config{
		Log:            NewLog(1<<20, func() {}),
		Secrets:        redact.Secrets{secret},
		MaxAnswerBytes: 40,
		RetryTime:      retryTime,
		Clock:          plainClock{started: time.Now()},
		WaitElsewhere:  func(time.Duration) {},
		Stop:           stop,
	})
	r.Begin(source)
	return ctx, r
}

func TestTheOutputAndItsNotes(t *testing.T) {
	twoMessages := []job.Event{text("Let me "), text("look."), toolCall, text("Done.")}
	for name, test := range map[string]struct {
		events       []job.Event
		result       agent.Result
		err          error
		output, note string
	}{
		"the last message":      {events: twoMessages, output: "Done."},
		"the CLI's own answer":  {events: twoMessages, result: agent.Result{Answer: "All done."}, output: "All done."},
		"all of a failed turn":  {events: twoMessages, err: errors.New("killed"), output: "Let me look.\n\nDone."},
		"no closing message":    {events: twoMessages[:3], output: "Let me look.", note: "without a closing message"},
		"cut by the model":      {events: twoMessages, result: agent.Result{Cut: true}, output: "Done.", note: "cut short"},
		"cut between two runes": {events: []job.Event{text(strings.Repeat("한", 14))}, output: strings.Repeat("한", 13), note: "cut at 40"},
	} {
		_, r := begin(t, Source{})
		for _, event := range test.events {
			r.Add(event)
		}
		got := r.Finish(test.result, test.err)
		notes := strings.Join(got.Notes, " ")
		if got.Output != test.output || !strings.Contains(notes, test.note) || test.note == "" && notes != "" {
			t.Errorf("%s: got %q with the notes %q, want %q with %q", name, got.Output, notes, test.output, test.note)
		}
	}
}

func TestASecretIsMaskedEvenWhenUsageSplitsIt(t *testing.T) {
	_, r := begin(t, Source{})
	r.Add(text("key " + secret[:5]))
	r.Add(job.Event{Kind: job.EventUsage, Usage: job.Usage{InputTokens: 1}})
	r.Add(text(secret[5:] + " and sk-"))
	r.Add(job.Event{Kind: job.EventDenial, Text: "echo " + secret})
	summary := r.Finish(agent.Result{Notes: []string{secret}}, nil)
	want := r.config.Secrets.String("key " + secret + " and sk-")
	if logged := job.AgentText(r.config.Log.All()); summary.Output != want || logged != want {
		t.Errorf("the output is %q and the log has %q, want %q", summary.Output, logged, want)
	}
	if rest := summary.Notes[0] + summary.Denied[0].Detail; strings.Contains(rest, secret) {
		t.Errorf("the secret shows in %q", rest)
	}
}

func TestTheProxysCountReplacesTheCLIsButForTheCost(t *testing.T) {
	claimed := job.Event{Kind: job.EventUsage, Usage: job.Usage{InputTokens: 10, CostUSD: 1}}
	_, r := begin(t, Source{Proxied: true})
	r.Add(claimed)
	r.End(job.Usage{InputTokens: 500}, true)
	r.Begin(Source{Proxied: true})
	r.Add(claimed)
	r.End(job.Usage{}, false)
	if got := r.Finish(agent.Result{}, nil).Usage; got != (job.Usage{InputTokens: 510, CostUSD: 2}) {
		t.Errorf("the usage is %+v", got)
	}
}

func TestWhenRetriesEndATurn(t *testing.T) {
	retry := func(code job.Code) job.Event { return job.Event{Kind: job.EventRetry, Code: code} }
	stated := func(delay time.Duration) job.Event {
		return job.Event{Kind: job.EventRetry, Code: job.RateLimited, Delay: delay, DelayStated: true}
	}
	failed := retry(job.ModelError)
	// The events come 30 s apart. An empty want means that the turn goes on.
	for name, test := range map[string]struct {
		events []job.Event
		want   string
	}{
		"within the limit":        {events: []job.Event{failed, failed}},
		"past the limit":          {events: []job.Event{failed, failed, failed}, want: "retrying did not help"},
		"with a response between": {events: []job.Event{failed, failed, text("hello"), failed}},
		"one refused key":         {events: []job.Event{retry(job.AuthError)}},
		"two refused keys":        {events: []job.Event{retry(job.AuthError), retry(job.AuthError)}, want: "check the agent's key"},
		"a stated wait that fits": {events: []job.Event{stated(5 * time.Minute)}},
		"a wait past the timeout": {events: []job.Event{stated(turnTime - time.Second)}, want: "try again in 599 s"},
		"tries at a schema":       {events: []job.Event{failed, failed, retry(job.SchemaMismatch)}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, r := begin(t, Source{})
				for _, event := range test.events {
					r.Add(event)
					time.Sleep(30 * time.Second)
				}
				cause := context.Cause(ctx)
				if (cause == nil) != (test.want == "") || cause != nil && !strings.Contains(cause.Error(), test.want) {
					t.Errorf("the turn was stopped with %v, want %q", cause, test.want)
				}
			})
		})
	}
}

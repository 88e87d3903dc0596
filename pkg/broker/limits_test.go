package broker_test

import (
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestEachLimitRefusesTheJobThatWouldPassIt(t *testing.T) {
	tests := []struct {
		name         string
		limit        func(*broker.Options)
		conversation string
		want         job.Code
	}{
		{"a conversation's jobs", func(o *broker.Options) { o.ConversationJobs = 1 }, "first", job.Busy},
		{"a caller's jobs", func(o *broker.Options) { o.CallerJobs = 1 }, "second", job.Busy},
		{"a caller's conversations", func(o *broker.Options) { o.CallerConversations = 1 }, "second", job.QuotaExceeded},
		{"a caller's bytes", func(o *broker.Options) { o.CallerBytes = 150 }, "second", job.QuotaExceeded},
	}
	prompt := strings.Repeat("x", 100)
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			f := setUp(t, test.limit)
			first := f.submit("first", prompt)
			_, _, err := f.Submit(t.Context(), submission(test.conversation, prompt))
			wantCode(t, err, test.want)

			_, err = f.Reset(t.Context(), first.Conversation)
			testenv.Must(t, err)
			f.submit(test.conversation, prompt)
		})
	}
}

func TestAFreedSlotGoesToTheJobThatHasWaitedLongest(t *testing.T) {
	f := setUp(t)
	var jobs []*job.Job
	for _, conversation := range []string{"a", "b", "c", "d", "e"} {
		jobs = append(jobs, f.submit(conversation, ""))
	}
	f.wantState(jobs[3], job.Parked)
	f.complete(jobs[0], job.Usage{})
	f.wantState(jobs[3], job.Dispatched)
	f.wantState(jobs[4], job.Parked)
}

func TestSpentTokensAlsoStopAJobThatWasAcceptedEarlier(t *testing.T) {
	f := setUp(t)
	limited := submission("c", "")
	limited.DailyTokens = 10
	first := f.submit("c", "")
	second, _, err := f.Submit(t.Context(), limited)
	testenv.Must(t, err)
	f.complete(first, job.Usage{InputTokens: 6, OutputTokens: 4})

	if _, err := f.claim(second, warm); err == nil {
		t.Error("the waiting job could be claimed")
	}
	wantCode(t, f.wantState(second, job.Failed).Result.Error, job.QuotaExceeded)
	_, _, err = f.Submit(t.Context(), limited)
	wantCode(t, err, job.QuotaExceeded)
}

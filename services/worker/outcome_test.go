package worker

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/redact"
	"github.com/agentshim/agentshim/services/worker/run"
)

func TestAnOutcomeGetsItsStateAndItsError(t *testing.T) {
	secrets := redact.Secrets{"hunter2-hunter2"}
	unsaved := job.Errorf(job.StoreError, "not saved")
	timeout := &job.Error{Code: job.Timeout}
	for name, test := range map[string]struct {
		report run.Report
		want   broker.Outcome
	}{
		"an unsaved turn completes with its error": {
			report: run.Report{Outcome: broker.Outcome{Result: job.Result{Error: unsaved}}},
			want:   broker.Outcome{State: job.Completed, Result: job.Result{Error: unsaved}},
		},
		"a timeout turns that error into a note": {
			report: run.Report{Err: timeout, Outcome: broker.Outcome{Result: job.Result{Error: unsaved}}},
			want:   broker.Outcome{State: job.TimedOut, Result: job.Result{Error: timeout, Notes: []string{"not saved"}}},
		},
		"a plain error is the CLI's, and is masked": {
			report: run.Report{Err: errors.New("hunter2-hunter2")},
			want: broker.Outcome{
				State:  job.Failed,
				Result: job.Result{Error: &job.Error{Code: job.CLIError, Detail: secrets.String("hunter2-hunter2")}},
			},
		},
	} {
		if diff := cmp.Diff(test.want, finalOutcome(&test.report, secrets)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestOnlyAJobWhosePromptWasNotSentMayRunElsewhere(t *testing.T) {
	for _, test := range []struct {
		report run.Report
		want   bool
	}{
		{run.Report{Err: run.ErrShuttingDown}, true},
		{run.Report{Err: errLeaseLapsed}, true},
		{run.Report{Err: run.ErrShuttingDown, PromptSent: true}, false},
		{run.Report{Err: errLeaseLapsed, PromptSent: true}, false},
		{run.Report{Err: job.Errorf(job.WorkerLost, "a bug")}, false},
		{run.Report{}, false},
	} {
		if got := mayRunElsewhere(&test.report); got != test.want {
			t.Errorf("with %v and PromptSent=%v, got %v", test.report.Err, test.report.PromptSent, got)
		}
	}
}

package agenttest

import (
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/claude"
)

func TestAReplayNoticesAnyChangeInWhatTheAdapterDoes(t *testing.T) {
	recorded, err := ReadTranscript("../claude/testdata/answer" + Extension)
	testenv.Must(t, err)
	_, err = Replay(t.Context(), claude.Adapter{}, t.TempDir(), recorded, nil)
	testenv.Must(t, err)

	for _, kind := range []Kind{KindSpawn, KindSend, KindEvent, KindReturn} {
		at := slices.IndexFunc(recorded, func(entry Entry) bool { return entry.Kind == kind })
		changed := slices.Clone(recorded)
		changed[at].Text += " changed"
		for how, transcript := range map[string]Transcript{
			"changed": changed,
			"missing": slices.Delete(slices.Clone(recorded), at, at+1),
			"added":   append(slices.Clone(recorded), recorded[at]),
		} {
			_, err := Replay(t.Context(), claude.Adapter{}, t.TempDir(), transcript, nil)
			if err == nil || !strings.Contains(err.Error(), "differs") {
				t.Errorf("with a %s entry %s, the replay ended with %v", kind, how, err)
			}
		}
	}
}

func TestASharedCaseReportsEachPartOfAWrongOutcome(t *testing.T) {
	wanted := want{answer: "right", events: []job.EventKind{job.EventToolCall, job.EventText}, usage: tokens(1, 0)}
	wrong := Outcome{
		Events: []job.Event{{Kind: job.EventText, Text: "wrong"}, {Kind: job.EventToolCall}},
		Result: agent.Result{Answer: "wrong"},
		Err:    job.Errorf(job.ModelError, "no"),
	}
	if problems := wanted.check(wrong); len(problems) != 5 {
		t.Errorf("the problems are %q, want the error, the result, the text, the events and the usage", problems)
	}
}

package audit_test

import (
	"strings"
	"testing"

	"github.com/agentshim/agentshim/pkg/audit"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestAnActionIsOneBoundedLineWhateverItsNamesHold(t *testing.T) {
	log, stdout := newStdoutLog(t)
	log.RecordAction(t.Context(), audit.Action{
		Verb:         audit.Approval,
		CallerID:     "token:ann",
		CallerName:   "ann",
		Conversation: job.Address{Caller: "token:ann", Agent: "claude", ID: "a\"}\n{"},
		JobID:        "0000000a",
		InputID:      "0000000b",
		Verdict:      job.Allowed,
		Tool:         strings.Repeat("é", 1000),
		Outcome:      audit.Done,
	})
	wantLine(t, stdout, `{"type":"action","action":"approval","caller":"ann","caller_id":"token:ann","owner_id":"token:ann",`+
		`"provider":"claude","context_id":"a\"}\n{","job_id":"0000000a","input_id":"0000000b","verdict":"allowed",`+
		`"approval_tool":"`+strings.Repeat("é", 512)+`","outcome":"done"}`)
}

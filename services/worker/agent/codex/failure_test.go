package codex

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/pkg/job"
)

func TestOnlyAnErrorAboutTheHistoryCountsAsARefusal(t *testing.T) {
	for _, c := range []struct {
		info, message string
		code          job.Code
		refuses       bool
	}{
		{`"other"`, `{"error":{"message":"m","code":"string_above_max_length","param":"input[3].output"}}`, job.ModelError, true},
		{`"other"`, `{"error":{"message":"m","code":400}}`, job.ModelError, true},
		{`"other"`, `Error running remote compact task: {"error":{"message":"m","param":null}}`, job.ModelError, true},
		{`"other"`, `{"error":{"message":"m","param":"reasoning.effort"}}`, job.ModelError, false},
		{`"other"`, `{"error":{"message":"m","code":"invalid_json_schema","param":"text.format.schema"}}`, job.ModelError, false},
		{`"other"`, `{"error":{"message":"m","code":"billing_hard_limit_reached"}}`, job.ModelError, false},
		{`"other"`, `{"detail":"The 'x' model is not supported when using Codex with a ChatGPT account."}`, job.ModelError, false},
		{`"other"`, `stream disconnected before completion: {}`, job.ModelError, false},
		{`"other"`, "Missing environment variable: `KEY`.", job.ModelError, false},
		{`{"httpConnectionFailed":{"httpStatusCode":413}}`, "m", job.ModelError, true},
		{`{"httpConnectionFailed":{"httpStatusCode":403}}`, `unexpected status 403: {"error":{"message":"m"}}`, job.AuthError, false},
		{`"projectSpendLimitExceeded"`, "m", job.RateLimited, false},
		{`null`, "m", job.ModelError, false},
	} {
		failure := turnError{Message: c.message, Info: json.RawMessage(c.info)}
		if failure.code() != c.code || failure.refusesContent() != c.refuses {
			t.Errorf("%+v has the code %s, and refuses: %v", c, failure.code(), failure.refusesContent())
		}
	}
}

func FuzzErrorsAndLogLines(f *testing.F) {
	f.Add(`{"error":{"message":"m"}}`, `"other"`)
	f.Add(`retry.attempt=1 retry.delay_ms=999999999999 retry.layer="http"`, `{"a":{"httpStatusCode":429}}`)
	f.Fuzz(func(t *testing.T, text, info string) {
		failure := turnError{Message: text, Info: json.RawMessage(info)}
		if failure.code() == "" || failure.text() == "" && strings.TrimSpace(text) != "" {
			t.Errorf("%+v has the code %q and the text %q", failure, failure.code(), failure.text())
		}
		if event, ok := parseStatedWait(text); ok && event.Delay <= 0 {
			t.Errorf("%q states a wait of %v", text, event.Delay)
		}
	})
}

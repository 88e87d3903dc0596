package scripted

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/pkg/job"
)

func TestTheLedgerReadsTheSameUsageFromEveryVendor(t *testing.T) {
	const messages = `[{"role":"user","content":"[[think hm]]"}]`
	want := job.Usage{InputTokens: InputTokens, CachedTokens: CachedTokens, OutputTokens: OutputTokens + ThoughtTokens}
	for _, test := range []struct{ name, path, body string }{
		{"Messages", "/v1/messages", `{"stream":true,"messages":` + messages + `}`},
		{"Messages, unstreamed", "/v1/messages", `{"messages":` + messages + `}`},
		{"Responses", "/v1/responses", `{"input":` + messages + `}`},
		{"Chat Completions", "/v1/chat/completions", `{"stream":true,"messages":` + messages + `}`},
		{"Gemini", "/models/m:streamGenerateContent", `{"contents":[{"role":"user","parts":[{"text":"[[think hm]]"}]}]}`},
	} {
		t.Run(test.name, func(t *testing.T) {
			var model Model
			model.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, test.path, strings.NewReader(test.body)))
			if got := model.Usage(); got != want {
				t.Errorf("Usage() = %+v, want %+v", got, want)
			}
		})
	}
}

package scripted

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestTheMessagesAPIRefusesAFlawedHistory(t *testing.T) {
	const (
		prompt = `{"role":"user","content":"hi"}`
		calls  = `{"role":"assistant","content":[{"type":"tool_use","id":"a"},{"type":"tool_use","id":"b"}]}`
		first  = `{"type":"tool_result","tool_use_id":"a"}`
		second = `{"type":"tool_result","tool_use_id":"b"}`
	)
	user := func(blocks string) string { return `{"role":"user","content":[` + blocks + `]}` }
	thought := func(signature string) string {
		return `{"role":"assistant","content":[{"type":"thinking","thinking":"hm","signature":"` + signature + `"}]}`
	}
	for name, test := range map[string]struct {
		messages []string
		flaw     string
	}{
		"both calls answered": {[]string{prompt, calls, user(second + "," + first)}, ""},
		"one call answered":   {[]string{prompt, calls, user(first)}, "without `tool_result` blocks immediately after: b"},
		"no call answered":    {[]string{prompt, calls}, "immediately after: a, b"},
		"a stray result":      {[]string{user(first)}, "unexpected `tool_use_id`"},
		"an empty text":       {[]string{user(`{"type":"text","text":""}`)}, "must be non-empty"},
		"its own thought":     {[]string{prompt, thought(signThought("hm")), prompt}, ""},
		"a changed thought":   {[]string{prompt, thought(signThought("other")), prompt}, "Invalid `signature`"},
	} {
		body := `{"model":"m","messages":[` + strings.Join(test.messages, ",") + `]}`
		response := httptest.NewRecorder()
		new(Model).ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/v1/messages", strings.NewReader(body)))
		refused := response.Code == http.StatusBadRequest
		if refused != (test.flaw != "") || !strings.Contains(response.Body.String(), test.flaw) {
			t.Errorf("%s: the API answered %d %s, want the flaw %q", name, response.Code, response.Body, test.flaw)
		}
	}
}

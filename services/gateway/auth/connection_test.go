package auth

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/services/gateway/service"
)

func TestTheOptionsHeaderGivesWhatTheURLDoesNot(t *testing.T) {
	request := httptest.NewRequest(http.MethodPost, "/mcp?wait_s=1", nil)
	request.Header.Set(api.OptionsHeader, "wait_s=2&max_chars=3000")
	conn, err := applyOptions(service.Connection{}, request)
	testenv.Must(t, err)
	if *conn.Defaults.WaitS != 1 || *conn.Defaults.MaxChars != 3000 {
		t.Errorf("wait_s is %v, and max_chars is %v", *conn.Defaults.WaitS, *conn.Defaults.MaxChars)
	}
	for _, bad := range []string{"max_chars=many", "agent=codex;wait_s=2"} {
		request.Header.Set(api.OptionsHeader, bad)
		if _, err := applyOptions(service.Connection{}, request); err == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}

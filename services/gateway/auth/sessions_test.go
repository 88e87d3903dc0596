package auth

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
)

// signIn returns the headers with which a browser shows its new session. The browser sends earlier with its sign-in.
func (f *fixture) signIn(body string, earlier http.Header) http.Header {
	f.t.Helper()
	response := f.do("POST /console/session", body, earlier)
	var answer struct{ Key string }
	testenv.Must(f.t, json.Unmarshal(response.Body.Bytes(), &answer))
	cookie, err := http.ParseSetCookie(response.Header().Get("Set-Cookie"))
	testenv.Must(f.t, err)
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode {
		f.t.Errorf("the cookie is %v", cookie)
	}
	return http.Header{"Cookie": {cookie.Name + "=" + cookie.Value}, sessionKeyHeader: {answer.Key}}
}

const ciSignIn = `{"token": "` + ciToken + `"}`

func TestASessionNeedsBothItsCookieAndItsKey(t *testing.T) {
	f := newFixture(t)
	browser := f.signIn(ciSignIn, nil)
	wantResponse(t, f.do("GET /name", "", browser), http.StatusOK, "ci")
	for _, partial := range []http.Header{
		{"Cookie": browser["Cookie"]},
		{"Cookie": browser["Cookie"], sessionKeyHeader: {"another key"}},
		{sessionKeyHeader: browser[sessionKeyHeader]},
	} {
		wantResponse(t, f.do("GET /name", "", partial), http.StatusUnauthorized, "")
	}
	wantResponse(t, f.do("POST /console/session", `{"token": "unknown"}`, nil), http.StatusUnauthorized, "")
}

func TestASessionEndsWithASignOutANewSignInOrItsToken(t *testing.T) {
	f := newFixture(t)
	replaced := f.signIn(ciSignIn, nil)
	signedOut := f.signIn(ciSignIn, replaced)
	revoked := f.signIn(ciSignIn, nil)
	wantResponse(t, f.do("GET /name", "", replaced), http.StatusUnauthorized, "")
	wantResponse(t, f.do("DELETE /console/session", "", signedOut), http.StatusOK, "")
	wantResponse(t, f.do("GET /name", "", signedOut), http.StatusUnauthorized, "")
	wantResponse(t, f.do("GET /name", "", revoked), http.StatusOK, "ci")
	f.rewriteCallers("callers: []")
	wantResponse(t, f.do("GET /name", "", revoked), http.StatusUnauthorized, "")
}

func TestATicketSignsInOnceAndASessionGetsNone(t *testing.T) {
	f := newFixture(t)
	var ticket api.Ticket
	testenv.Must(t, json.Unmarshal(f.do("POST /api/ticket", "", bearer(ciToken)).Body.Bytes(), &ticket))
	body := `{"ticket": "` + strings.TrimPrefix(ticket.Path, "/#ticket=") + `"}`
	browser := f.signIn(body, nil)
	wantResponse(t, f.do("GET /name", "", browser), http.StatusOK, "ci")
	wantResponse(t, f.do("POST /console/session", body, nil), http.StatusUnauthorized, "")
	wantResponse(t, f.do("POST /api/ticket", "", browser), http.StatusForbidden, "cannot begin another")
}

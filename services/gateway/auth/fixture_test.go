package auth

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
	"github.com/agentshim/agentshim/services/gateway/httpio"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const ciToken = "ci-token"

// ciFile returns a callers file whose first three lines begin the caller ci, and whose fourth is rest.
func ciFile(rest string) string {
	return fmt.Sprintf("callers:\n  - name: ci\n    token_sha256: %x\n    %s\n", digestOf(ciToken), rest)
}

func settingsWithFile(t *testing.T, content string) *config.Settings {
	file := filepath.Join(t.TempDir(), "callers.yaml")
	testenv.Write(t, file, content)
	return gatewaytest.Settings(t, map[string]string{"SHIM_CALLERS_FILE": file})
}

// fixture is an Authenticator that knows the owner and ci, in front of a path /name that answers with the caller's name.
type fixture struct {
	*Authenticator
	t   *testing.T
	mux *http.ServeMux
}

func newFixture(t *testing.T) *fixture { return newFixtureWith(t, settingsWithFile(t, ciFile(""))) }

func newFixtureWith(t *testing.T, settings *config.Settings) *fixture {
	callers, err := Open(settings)
	testenv.Must(t, err)
	f := &fixture{Authenticator: NewAuthenticator(settings, callers, gatewaytest.Store(t)), t: t, mux: http.NewServeMux()}
	f.AddRoutes(f.mux)
	f.mux.Handle("/api/ticket", f.Require(f.TicketHandler()))
	f.mux.Handle("/name", f.Require(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, httpio.Connection(r.Context()).Caller.Name)
	})))
	return f
}

// do serves a request such as "GET /name".
func (f *fixture) do(methodAndTarget, body string, header http.Header) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(methodAndTarget, " ")
	request := httptest.NewRequest(method, target, strings.NewReader(body))
	request.Header = header
	response := httptest.NewRecorder()
	f.mux.ServeHTTP(response, request)
	return response
}

func (f *fixture) rewriteCallers(content string) { testenv.Write(f.t, f.settings.CallersFile, content) }

func bearer(token string) http.Header { return http.Header{"Authorization": {"Bearer " + token}} }

func wantResponse(t *testing.T, response *httptest.ResponseRecorder, status int, part string) {
	t.Helper()
	if response.Code != status || !strings.Contains(response.Body.String(), part) {
		t.Errorf("the response is %d %q, want %d with %q", response.Code, response.Body, status, part)
	}
}

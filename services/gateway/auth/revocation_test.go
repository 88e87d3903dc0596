package auth

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
)

var errRevoked = errors.New("revoked")

func revoked() error { return errRevoked }

func TestAWaitingRequestEndsWhenItsCallerLosesARight(t *testing.T) {
	for want, callersFile := range map[string]string{
		"valid token":              "callers: []",
		"your rights have changed": ciFile("agents: codex"),
	} {
		synctest.Test(t, func(t *testing.T) {
			settings := settingsWithFile(t, ciFile(""))
			callers, err := Open(settings)
			testenv.Must(t, err)
			handler := NewAuthenticator(settings, callers, nil).Require(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				testenv.Write(t, settings.CallersFile, callersFile)
				<-r.Context().Done()
				fmt.Fprint(w, "the secret")
			}))
			request := httptest.NewRequest(http.MethodGet, "/", nil)
			request.Header = bearer(ciToken)
			response := httptest.NewRecorder()
			start := time.Now()
			handler.ServeHTTP(response, request)
			body := response.Body.String()
			if !strings.Contains(body, want) || strings.Contains(body, "secret") || time.Since(start) > accessCheckInterval {
				t.Errorf("after %v, the response is %q, want %q", time.Since(start), body, want)
			}
		})
	}
}

func TestABodyThatArrivesAfterTheRevocationIsNotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader("late"))
		lost := serveWhile(httptest.NewRecorder(), request, revoked, func(_ http.ResponseWriter, r *http.Request) {
			time.Sleep(2 * accessCheckValidity)
			if body, err := io.ReadAll(r.Body); len(body) > 0 || err == nil {
				t.Errorf("the handler has read %q (%v)", body, err)
			}
		})
		if !errors.Is(lost, errRevoked) {
			t.Errorf("serveWhile gives %v", lost)
		}
	})
}

func TestAResponseThatHasBegunIsBrokenOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		response := httptest.NewRecorder()
		defer func() {
			if cause, _ := recover().(error); !errors.Is(cause, http.ErrAbortHandler) || response.Body.String() != "early" {
				t.Errorf("the response is %q, and ended with %v", response.Body, cause)
			}
		}()
		_ = serveWhile(response, httptest.NewRequest(http.MethodGet, "/", nil), revoked, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "early")
			time.Sleep(2 * accessCheckValidity)
			fmt.Fprint(w, "late")
		})
	})
}

package forgetest

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"time"
)

// faults are what a test has asked to go wrong. They hit the API only, and never git.
type faults struct {
	limitedUntil  time.Time
	failureStatus int
	failuresLeft  int
	loseAnswer    bool
}

// RateLimitNext refuses API requests for this long, in the forge's own way.
func (m *Mock) RateLimitNext(d time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.faults.limitedUntil = time.Now().Add(d)
}

// FailNext answers the next API requests with a status. They have no effect.
func (m *Mock) FailNext(status, times int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.faults.failureStatus = status
	m.faults.failuresLeft = times
}

// ExpireTokens refuses all tokens that have been issued so far. Only an App can get a new one.
func (m *Mock) ExpireTokens() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for token := range m.tokens {
		m.tokens[token] = time.Now()
	}
}

// LoseNextAnswer lets the next POST to the API take effect, but answers it with 502. An App's request for a token does not count.
func (m *Mock) LoseNextAnswer() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.faults.loseAnswer = true
}

// withFaults also holds the lock for the API's handlers.
func (m *Mock) withFaults(api http.Handler, refuseUntil func(http.ResponseWriter, *http.Request, time.Time)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		defer m.mu.Unlock()
		switch {
		case time.Now().Before(m.faults.limitedUntil):
			refuseUntil(w, r, m.faults.limitedUntil)
		case m.faults.failuresLeft > 0:
			m.faults.failuresLeft--
			refuse(w, m.faults.failureStatus, http.StatusText(m.faults.failureStatus))
		case m.faults.loseAnswer && r.Method == http.MethodPost && !strings.HasSuffix(r.URL.Path, "/access_tokens"):
			m.faults.loseAnswer = false
			api.ServeHTTP(httptest.NewRecorder(), r)
			http.Error(w, "<html><h1>502 Bad Gateway</h1></html>", http.StatusBadGateway)
		default:
			api.ServeHTTP(w, r)
		}
	})
}

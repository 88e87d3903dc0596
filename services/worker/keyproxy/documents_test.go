package keyproxy

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentshim/agentshim/pkg/redact"
)

func TestOnlyTheWorkerReadsADocumentAndTheKeyStaysWithIt(t *testing.T) {
	captureLog(t)
	api := startAPI(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/policy", http.StatusFound)
		case "/huge":
			_, _ = w.Write(make([]byte, maxDocumentBytes+1))
		case "/echo":
			_, _ = io.WriteString(w, "for "+r.Header.Get("X-Api-Key"))
		case "/policy":
			if r.Header.Get("X-Api-Key") == realKey {
				_, _ = io.WriteString(w, "rules")
			}
		}
	})
	proxy, client := startProxy(t, api.URL)
	header := http.Header{"X-Api-Key": {standIn}}

	for path, want := range map[string]string{"/policy": "rules", "/moved": "", "/huge": ""} {
		if got := client.ReadDocument(path, header); string(got) != want {
			t.Errorf("%s gave %.40q, want %q", path, got, want)
		}
	}
	if echo := string(client.ReadDocument("/echo", header)); !strings.HasPrefix(echo, "for ") || strings.Contains(echo, realKey) {
		t.Errorf("/echo gave %q, want the key masked", echo)
	}

	t.Cleanup(client.Allow())
	if status, _ := send(t, proxy, "GET /policy", header); status != http.StatusNotFound {
		t.Errorf("a stand-in got %d for the document, want 404", status)
	}
}

// changingAPI answers with its text, and does not answer while that is empty.
type changingAPI struct{ text string }

func (a *changingAPI) RoundTrip(r *http.Request) (*http.Response, error) {
	if a.text == "" {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(a.text))}, nil
}

func TestADocumentIsRenewedAndOutlastsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &changingAPI{}
		cache := newDocuments(&url.URL{Scheme: "https", Host: "api.invalid"}, api, redact.Secrets{})
		for i, step := range []struct {
			after        time.Duration
			served, want string
		}{
			{0, "", ""},
			{0, "first", ""},
			{documentRetry, "first", "first"},
			{documentLifetime - time.Second, "second", "first"},
			{time.Second, "", "first"},
			{documentRetry, "second", "second"},
		} {
			time.Sleep(step.after)
			api.text = step.served
			if got := cache.read("/policy", http.Header{}); string(got) != step.want {
				t.Errorf("step %d gave %q, want %q", i, got, step.want)
			}
		}
	})
}

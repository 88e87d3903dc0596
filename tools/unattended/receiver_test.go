// Package unattended_test uses agentshim as a CI job or a bot would: over REST, with webhooks, and up to a pull request.
package unattended_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

const notifySecret = "whsec_YS1rZXktZm9yLXRlc3RzLXdpdGgtdGhpcnR5LXR3by1i"

// receiver takes posts whose signatures the Standard Webhooks library accepts.
type receiver struct {
	t   *testing.T
	url string
	// status is what it answers with. A post counts as received only with 200.
	status   atomic.Int64
	requests atomic.Int64
	posts    chan post
}

type post struct {
	header http.Header
	body   []byte
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{t: t, posts: make(chan post, 100)}
	r.status.Store(http.StatusOK)
	verifier, err := standardwebhooks.NewWebhook(notifySecret)
	testenv.Must(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		if err := verifier.Verify(body, request.Header); err != nil {
			t.Errorf("the signature of %s: %v", body, err)
		}
		status := int(r.status.Load())
		if status == http.StatusOK {
			r.posts <- post{header: request.Header, body: bytes.Clone(body)}
		}
		r.requests.Add(1)
		w.Header().Set("Location", request.URL.Query().Get("to"))
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	r.url = server.URL + "/hooks"
	return r
}

func (r *receiver) settings() rig.Env {
	return rig.Env{"SHIM_NOTIFY_URLS": r.url, "SHIM_NOTIFY_SECRET": notifySecret}
}

// next decodes the next post, and returns its headers.
func (r *receiver) next(into any) http.Header {
	r.t.Helper()
	select {
	case p := <-r.posts:
		testenv.Must(r.t, json.Unmarshal(p.body, into))
		return p.header
	case <-time.After(time.Minute):
		r.t.Fatal("no post has come")
		return nil
	}
}

func (r *receiver) awaitRequests(count int64) {
	r.t.Helper()
	testenv.Eventually(r.t, time.Minute, "the receiver is tried", func() bool { return r.requests.Load() >= count })
}

package keyproxy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/smithy-go/eventstream"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/cloud"
)

const cloudToken = "a-short-lived-token"

type failingSigner struct{ err error }

func (s failingSigner) Sign(*http.Request, []byte) error { return s.err }

// startCloud returns a proxy with one route that signs, and a client of it whose stand-in does not work yet.
func startCloud(t *testing.T, signer cloud.Signer, handler http.HandlerFunc) (*Proxy, *Client) {
	api := startAPI(t, handler)
	route := cloud.Route{Calls: cloud.Calls(`POST /v1/[\w%]+`), Prefix: "/v1", BaseURL: api.URL + "/project", Signer: signer}
	proxy, err := StartRoutes([]cloud.Route{route}, &config.Settings{})
	testenv.Must(t, err)
	t.Cleanup(proxy.Close)
	return proxy, proxy.NewClient(map[string]string{standIn: ""})
}

// post sends a body with the stand-in, and returns the status and the body of the response.
func post(t *testing.T, address string, header http.Header, body []byte) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, address, bytes.NewReader(body))
	testenv.Must(t, err)
	request.Header = header
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	return response.StatusCode, string(answer)
}

func TestACloudGetsOnlyTheWorkersCredentialsAndOnlyDuringATurn(t *testing.T) {
	requests := make(chan *http.Request, 3)
	proxy, client := startCloud(t, cloud.Bearer(cloudToken), func(w http.ResponseWriter, r *http.Request) {
		requests <- r
		http.Error(w, "refused: "+r.Header.Get("Authorization"), http.StatusForbidden)
	})
	if status, _ := post(t, proxy.URL+"/v1/model", bearer(standIn), nil); status != http.StatusUnauthorized {
		t.Errorf("before the turn the status is %d", status)
	}
	defer client.Allow()()
	if status, _ := post(t, proxy.URL+"/v1/model/jobs", bearer(standIn), nil); status != http.StatusNotFound || len(requests) > 0 {
		t.Fatalf("for another path the status is %d, and the cloud has got %d requests", status, len(requests))
	}

	header := http.Header{"X-Goog-Api-Key": {standIn}, "X-Goog-User-Project": {"other"}, "X-Http-Method-Override": {"DELETE"}}
	_, answer := post(t, proxy.URL+"/v1/a%2Fb?alt=sse&fields=candidates", header, []byte("{}"))
	if strings.Contains(answer, cloudToken) || !strings.Contains(answer, "refused") {
		t.Errorf("the CLI got %q", answer)
	}
	got := <-requests
	if got.RequestURI != "/project/a%2Fb?alt=sse" || got.Header.Get("Authorization") != "Bearer "+cloudToken {
		t.Errorf("the cloud got %s with %v", got.RequestURI, got.Header)
	}
	for name := range header {
		if _, passed := got.Header[name]; passed {
			t.Errorf("the cloud got the CLI's %s", name)
		}
	}
}

func TestARequestThatCannotBeSignedGetsAStatusAndNoDetail(t *testing.T) {
	for want, test := range map[int]struct {
		err   error
		bytes int
	}{
		http.StatusUnauthorized:          {err: fmt.Errorf("%w: a detail", cloud.ErrNoCredentials)},
		http.StatusBadGateway:            {err: errors.New("a detail")},
		http.StatusRequestEntityTooLarge: {bytes: maxSignedBytes + 1},
	} {
		proxy, client := startCloud(t, failingSigner{test.err}, respondEmpty)
		revoke := client.Allow()
		status, answer := post(t, proxy.URL+"/v1/model", bearer(standIn), make([]byte, test.bytes))
		if status != want || client.LastResponse().Status != want || strings.Contains(answer, "detail") {
			t.Errorf("the CLI got %d %s, want %d", status, answer, want)
		}
		revoke()
	}
}

func TestBedrocksEventStreamIsCountedAndPassedOnUnchanged(t *testing.T) {
	var stream bytes.Buffer
	for _, event := range []string{
		`{"type":"message_start","message":{"usage":{"input_tokens":5,"cache_read_input_tokens":20,"output_tokens":1}}}`,
		`{"type":"content_block_delta","delta":{"text":"hi"}}`,
		`{"type":"message_delta","delta":{"stop_reason":"max_tokens"},"usage":{"output_tokens":9}}`,
	} {
		payload, err := json.Marshal(map[string][]byte{"bytes": []byte(event)})
		testenv.Must(t, err)
		testenv.Must(t, eventstream.NewEncoder().Encode(&stream, eventstream.Message{Payload: payload}))
	}
	proxy, client := startCloud(t, cloud.Bearer(cloudToken), func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(stream.Bytes())
	})
	defer client.Allow()()
	if _, answer := post(t, proxy.URL+"/v1/model", bearer(standIn), nil); answer != stream.String() {
		t.Errorf("the CLI got %q", answer)
	}
	want := job.Usage{InputTokens: 25, CachedTokens: 20, OutputTokens: 9}
	if usage, _ := client.EndTurn(); usage != want || !client.LastResponse().Cut {
		t.Errorf("the usage is %+v and the response %+v, want %+v and cut", usage, client.LastResponse(), want)
	}
}

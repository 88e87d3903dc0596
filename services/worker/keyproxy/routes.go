package keyproxy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/services/worker/cloud"
)

// A signature covers a request's body, so the proxy holds that in memory. These bound one body, and all those of one client.
// No cloud takes a larger request.
const (
	maxSignedBytes    = 32 << 20
	maxBytesPerClient = 2 * maxSignedBytes
)

var errTooLarge = fmt.Errorf("the request has more than %d MiB", maxSignedBytes>>20)

// credentialHeaders say who sends a request, or who pays for it. A signed request has only those that its signer sets.
var credentialHeaders = []string{
	"Authorization", "X-Api-Key", "X-Goog-Api-Key", "X-Goog-User-Project", "X-Amz-Security-Token",
}

// overridingHeaders would make a cloud take a request for another than the one that was allowed.
var overridingHeaders = []string{"X-Http-Method-Override", "X-Amz-Target", "X-Amz-Date", "X-Amz-Content-Sha256"}

// route passes some calls to one endpoint. It is the http.RoundTripper for them.
type route struct {
	cloud.Route
	upstream  *url.URL
	transport http.RoundTripper
}

// rewrite points a request at the endpoint.
func (r *route) rewrite(request *httputil.ProxyRequest) {
	address := request.Out.URL
	address.Path = strings.TrimPrefix(address.Path, r.Prefix)
	address.RawPath = strings.TrimPrefix(address.RawPath, r.Prefix)
	header := request.Out.Header
	if r.Signer != nil {
		address.RawQuery = plainQuery(address.Query())
		for _, name := range slices.Concat(credentialHeaders, overridingHeaders) {
			header.Del(name)
		}
	}
	request.SetURL(r.upstream)
	header.Del("Accept-Encoding") // The transport then decompresses the body, so that we can read it.
	password, hasPassword := r.upstream.User.Password()
	if hasPassword && header.Get("Authorization") == "" {
		request.Out.SetBasicAuth(r.upstream.User.Username(), password)
	}
}

// plainQuery keeps the parameters that the CLIs send to a cloud. With others, Google would change the method or leave out the usage.
func plainQuery(query url.Values) string {
	maps.DeleteFunc(query, func(name string, values []string) bool {
		isEventStream := name == "alt" && slices.Equal(values, []string{"sse"})
		return !isEventStream && !slices.Contains([]string{"beta", "type", "maxResults", "nextToken"}, name)
	})
	return query.Encode()
}

// RoundTrip signs a request if the route has a signer, and sends it.
func (r *route) RoundTrip(request *http.Request) (*http.Response, error) {
	if r.Signer == nil {
		return r.transport.RoundTrip(request)
	}
	body, err := readBody(request)
	if err != nil {
		return nil, err
	}
	signed := request.Clone(request.Context())
	signed.ContentLength = int64(len(body))
	signed.TransferEncoding = nil
	signed.Body = http.NoBody
	if len(body) > 0 {
		signed.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		signed.Body, _ = signed.GetBody()
	}
	if err := r.Signer.Sign(signed, body); err != nil {
		return nil, err
	}
	return r.transport.RoundTrip(signed)
}

func readBody(request *http.Request) ([]byte, error) {
	if request.Body == nil {
		return nil, nil
	}
	defer request.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, request.Body, maxSignedBytes))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, errTooLarge
	}
	return body, err
}

// heldBytes returns how much of a request the route will hold in memory, at most.
func (r *route) heldBytes(request *http.Request) int64 {
	switch {
	case r.Signer == nil:
		return 0
	case request.ContentLength < 0:
		return maxSignedBytes
	}
	return min(request.ContentLength, maxSignedBytes)
}

package engine

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httputil"

	"github.com/agentshim/agentshim/pkg/api"
)

// BrowserRelay passes a browser's requests to the engine through a Transport. Any local user can reach the relay, so it marks
// each request, and the engine then requires a sign-in instead of taking it for the owner's.
func BrowserRelay(transport http.RoundTripper, maxBodyBytes int64) http.Handler {
	proxy := &httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme = "http"
			r.Out.URL.Host = r.In.Host
			r.Out.Header.Set(api.BrowserHeader, "true")
			// The transport may have to send the body again. If it is cut short here, its length makes the request fail.
			body, _ := io.ReadAll(r.In.Body)
			r.Out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		},
	}
	return http.MaxBytesHandler(proxy, maxBodyBytes)
}

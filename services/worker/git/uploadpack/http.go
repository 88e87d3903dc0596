package uploadpack

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// HTTP is a server that speaks smart HTTP. No redirect is followed, since that would take the login, or a request
// from inside, to a place that nobody has checked.
type HTTP struct {
	Transport http.RoundTripper
	// URL is the repository's.
	URL string
	// User and Password are sent unasked if there is a password.
	User, Password string
}

// Exchange implements Server.
func (h HTTP) Exchange(ctx context.Context, protocol string, request []byte, response io.Writer) error {
	method := http.MethodPost
	path := "/git-upload-pack"
	if request == nil {
		method = http.MethodGet
		path = "/info/refs?service=git-upload-pack"
	}
	call, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(h.URL, "/")+path, bytes.NewReader(request))
	if err != nil {
		return err
	}
	call.Header.Set("User-Agent", "git/agentshim") // Some servers tell git from a browser by this.
	call.Header.Set("Cache-Control", "no-cache")
	call.Header["Idempotency-Key"] = nil // This sends nothing, and allows a retry if a kept connection was closed.
	if request != nil {
		call.Header.Set("Content-Type", "application/x-git-upload-pack-request")
		call.Header.Set("Accept", "application/x-git-upload-pack-result")
	}
	if protocol != "" {
		call.Header.Set("Git-Protocol", protocol)
	}
	if h.Password != "" {
		call.SetBasicAuth(h.User, h.Password)
	}
	answer, err := h.Transport.RoundTrip(call)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered with the status %d", answer.StatusCode)
	}
	if !strings.HasPrefix(answer.Header.Get("Content-Type"), "application/x-git-upload-pack-") {
		return errPacket
	}
	_, err = io.Copy(response, answer.Body)
	return err
}

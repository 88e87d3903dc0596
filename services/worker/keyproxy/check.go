package keyproxy

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"regexp"
	"strings"

	"github.com/agentshim/agentshim/services/worker/agent"
)

// CheckKey's errors that are not an outage wrap one of these.
var (
	// ErrRejected says that the API does not accept the credentials.
	ErrRejected = errors.New("the model API rejects the credentials")
	// ErrNoSuchServer says that the base URL's host does not exist, or cannot prove that it is that host.
	ErrNoSuchServer = errors.New("the model API cannot be reached")
	// ErrNoModelList says that the API has no list of models. Many gateways have none.
	ErrNoModelList = errors.New("the model API lists no models")
)

// googleRejection matches the errors with which Google rejects a key, which have the status 400 or 403.
var googleRejection = regexp.MustCompile(`"API_KEY_(INVALID|\w+_BLOCKED)"|API key was reported as leaked`)

// CheckKey finds out whether the API accepts a key, and spends no tokens. It returns nil if the API does not reject it.
func (p *Proxy) CheckKey(ctx context.Context, check agent.KeyCheck) error {
	status, err := p.try(ctx, http.MethodGet, check.ListPath, check.Header)
	if status == http.StatusNotFound {
		return ErrNoModelList
	}
	if !errors.Is(err, ErrRejected) {
		return err
	}
	// A restricted key or a subscription's token may be unable to list models, and still work. An empty request
	// for the model tells them apart, since the API looks at the key before it finds the request invalid.
	_, err = p.try(ctx, http.MethodPost, check.ModelPath, check.Header)
	return err
}

// try makes a call that has no content. Its error is nil if the API has answered, and has not rejected the credentials.
func (p *Proxy) try(ctx context.Context, method, path string, header http.Header) (status int, err error) {
	var content io.Reader
	if method == http.MethodPost {
		content = strings.NewReader("{}")
	}
	request, err := http.NewRequestWithContext(ctx, method, path, content)
	if err != nil {
		return 0, err
	}
	request.Header = header.Clone()
	request.Header.Set("Content-Type", "application/json")
	p.rewrite(&httputil.ProxyRequest{In: request, Out: request})
	response, err := p.transport.RoundTrip(request) // An http.Client would take the key along on a redirect.
	if isNoSuchServer(err) {
		return 0, fmt.Errorf("%w: %w", ErrNoSuchServer, err)
	}
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusalBytes)) // The status counts even if the body breaks off.
	return response.StatusCode, judge(response.StatusCode, body)
}

func judge(status int, body []byte) error {
	switch {
	case status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return errors.New(agent.DescribeStatus(status))
	case status == http.StatusUnauthorized, status >= http.StatusBadRequest && googleRejection.Match(body):
		return fmt.Errorf("%w (HTTP %d)", ErrRejected, status)
	}
	return nil
}

// isNoSuchServer leaves out timeouts, refused connections and expired certificates, which an outage can cause.
func isNoSuchServer(err error) bool {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return lookup.IsNotFound
	}
	return errors.As(err, &x509.UnknownAuthorityError{}) || errors.As(err, &x509.HostnameError{})
}

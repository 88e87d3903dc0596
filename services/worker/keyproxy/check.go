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
	"github.com/agentshim/agentshim/services/worker/cloud"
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

// rejection matches the errors with which Google and AWS reject credentials, which have the status 400 or 403.
// It leaves out a missing permission, since a role may be limited to other models than the one that is checked.
var rejection = regexp.MustCompile(strings.Join([]string{
	`"(API_KEY_(INVALID|\w+_BLOCKED)|SERVICE_DISABLED|BILLING_DISABLED|CONSUMER_INVALID)"`,
	`API key was reported as leaked`,
	`(UnrecognizedClient|InvalidSignature|ExpiredToken)Exception`,
	`(?i:make sure your API key is valid|invalid API key format|bearer token has expired)`,
}, "|"))

// CheckKey finds out whether the API accepts a key, and spends no tokens. It returns nil if the API does not reject it.
func (p *Proxy) CheckKey(ctx context.Context, check agent.KeyCheck) error {
	status, err := try(ctx, p.routes[0], http.MethodGet, check.ListPath, check.Header)
	if status == http.StatusNotFound {
		return ErrNoModelList
	}
	if !errors.Is(err, ErrRejected) {
		return err
	}
	// A restricted key or a subscription's token may be unable to list models, and still work. An empty request
	// for the model tells them apart, since the API looks at the key before it finds the request invalid.
	_, err = try(ctx, p.routes[0], http.MethodPost, check.ModelPath, check.Header)
	return err
}

// CheckCloud is CheckKey for routes that sign. It sends an empty request to a path of theirs.
// Its error wraps cloud.ErrNoCredentials if there is nothing to sign with.
func (p *Proxy) CheckCloud(ctx context.Context, path string) error {
	route := p.routeFor(http.MethodPost + " " + path)
	if route == nil {
		return fmt.Errorf("no route leads to %s", path)
	}
	_, err := try(ctx, route, http.MethodPost, path, http.Header{})
	return err
}

// try makes a call that has no content. Its error is nil if the API has answered, and has not rejected the credentials.
func try(ctx context.Context, route *route, method, path string, header http.Header) (status int, err error) {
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
	route.rewrite(&httputil.ProxyRequest{In: request, Out: request})
	response, err := route.RoundTrip(request) // An http.Client would take the key along on a redirect.
	if isNoSuchServer(err) {
		return 0, fmt.Errorf("%w: %w", ErrNoSuchServer, err)
	}
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusalBytes)) // The status counts even if the body breaks off.
	return response.StatusCode, judge(response.StatusCode, response.Header.Get("X-Amzn-Errortype")+" "+string(body))
}

func judge(status int, failure string) error {
	reason := strings.Trim(rejection.FindString(failure), `"`)
	switch {
	case cloud.IsOutage(status):
		return errors.New(agent.DescribeStatus(status))
	case status == http.StatusUnauthorized, status >= http.StatusBadRequest && reason != "":
		return fmt.Errorf("%w (%s)", ErrRejected, strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, reason)))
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

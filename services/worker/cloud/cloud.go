// Package cloud holds the worker's credentials for Amazon Bedrock and Google's Vertex AI, and signs requests with them.
// An adapter describes its CLI's use of a cloud as an API, and the key proxy serves that.
package cloud

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/agentshim/agentshim/services/worker/egress"
)

const (
	// identityTimeout bounds one request to a service that issues credentials.
	identityTimeout = 20 * time.Second
	// renewEarly is how long before they expire credentials are replaced, which allows for a slow request and a wrong clock.
	renewEarly = 3 * time.Minute
)

// ErrNoCredentials is wrapped by a Signer's error that waiting will not mend. Its other errors may be an outage.
var ErrNoCredentials = errors.New("the worker has no cloud credentials that work")

// API is a cloud's model API, as one CLI uses it.
type API struct {
	// Routes are all the calls that the CLI may make. The first that matches is taken.
	Routes []Route
	// CheckPath is a path of the routes to which an empty POST costs nothing. If it is empty, the credentials are not checked.
	CheckPath string
	// Remedy tells an operator which credentials to set.
	Remedy string
	// Variables returns what makes the CLI send its requests to the key proxy, with a stand-in as their token.
	Variables func(proxyURL, standIn string) map[string]string
}

var cloudsOwnURL = regexp.MustCompile(`^https://[\w.-]+\.(amazonaws\.com|api\.aws|googleapis\.com)(/|$)`)

// HasCustomURL reports whether a route leads to a host that is not the cloud's own.
func (a *API) HasCustomURL() bool {
	return slices.ContainsFunc(a.Routes, func(route Route) bool { return !cloudsOwnURL.MatchString(route.BaseURL) })
}

// Route leads some calls from the key proxy to one endpoint.
type Route struct {
	// Calls matches a method, a space and an escaped path, such as "POST /v1/messages".
	Calls *regexp.Regexp
	// Prefix is the start of those paths. BaseURL takes its place.
	Prefix  string
	BaseURL string
	// Signer is nil if the requests already have their key.
	Signer Signer
}

// Calls returns a pattern for Route.Calls, which must match a whole call.
func Calls(pattern string) *regexp.Regexp { return regexp.MustCompile("^(" + pattern + ")$") }

// Signer adds credentials to a request that is otherwise ready to be sent. It is safe for concurrent use.
type Signer interface {
	Sign(request *http.Request, body []byte) error
}

// Header is a Signer that sets one header to a fixed value. With an empty value it adds nothing.
type Header struct{ Name, Value string }

// Bearer returns a Signer that sends a fixed token, if there is one.
func Bearer(token string) Header {
	if token == "" {
		return Header{}
	}
	return Header{Name: "Authorization", Value: "Bearer " + token}
}

// Sign implements Signer.
func (h Header) Sign(request *http.Request, _ []byte) error {
	if h.Value != "" {
		request.Header.Set(h.Name, h.Value)
	}
	return nil
}

var regionName = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)

// CheckRegion fails unless a variable's value can be a region. A region becomes part of a host's name.
func CheckRegion(variable, region string) error {
	if !regionName.MatchString(region) {
		return fmt.Errorf("%s is %q: set it to the name of a region", variable, region)
	}
	return nil
}

// BaseURL returns the address in a variable, or the fallback if that is not set.
func BaseURL(env map[string]string, variable, fallback string) (string, error) {
	address := env[variable]
	if address == "" {
		return fallback, nil
	}
	if _, err := ParseBaseURL(address); err != nil {
		return "", fmt.Errorf("%s: %w", variable, err)
	}
	return address, nil
}

// ParseBaseURL parses the address of a model API. Its error does not quote the address, which may hold a password.
func ParseBaseURL(address string) (*url.URL, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, errors.New("the model API's base URL is not like https://api.example.com")
	}
	return parsed, nil
}

// IsOutage reports whether an HTTP status says that a service cannot answer now.
func IsOutage(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
}

// identityTransport reaches the services that issue credentials. They are asked about once an hour, so no connection is kept.
func identityTransport(env map[string]string) *http.Transport {
	transport := egress.Transport(env)
	transport.DisableKeepAlives = true
	return transport
}

package forge

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/agentshim/agentshim/pkg/job"
)

const (
	requestTimeout   = time.Minute
	maxResponseBytes = 32 << 20
	maxMessageChars  = 300
	// logEndBytes is what is kept of a log, of which up to maxLogBytes are read.
	logEndBytes = 64 << 10
	maxLogBytes = 1 << 30
)

var errNoToken = job.Errorf(job.AuthError, "a pull request needs a token: have the operator set SHIM_FORGE_TOKEN or SHIM_GIT_TOKEN")

// Error is a forge's refusal.
type Error struct {
	Status  int
	Message string
	// RetryAt is set for a rate limit.
	RetryAt time.Time
}

func (e *Error) Error() string {
	return fmt.Sprintf("the forge has answered %d: %s", e.Status, e.Message)
}

func hasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Status == status
}

// guard gives all three libraries' requests the same errors and limits.
type guard struct {
	next http.RoundTripper
	// onlyLogs treats every response as a log. GitHub's logs lie at addresses that isLog could not recognize.
	onlyLogs bool
}

func (g guard) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := g.next.RoundTrip(request)
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode >= http.StatusBadRequest:
		defer response.Body.Close()
		return nil, refusalOf(response, time.Now())
	case g.onlyLogs || isLog(request, response):
		defer response.Body.Close()
		end, err := endOf(response.Body)
		if err != nil {
			return nil, err
		}
		shortened := *response
		shortened.Body = io.NopCloser(bytes.NewReader(end))
		return &shortened, nil
	}
	response.Body = http.MaxBytesReader(nil, response.Body, maxResponseBytes)
	return response, nil
}

// isLog goes by the path, since GitLab's and Gitea's libraries would read all of a log into memory.
func isLog(request *http.Request, response *http.Response) bool {
	path := request.URL.Path
	isJobs := strings.Contains(path, "/jobs/") && (strings.HasSuffix(path, "/trace") || strings.HasSuffix(path, "/logs"))
	return isJobs && response.StatusCode == http.StatusOK
}

func endOf(log io.Reader) ([]byte, error) {
	log = io.LimitReader(log, maxLogBytes)
	var end bytes.Buffer
	for {
		_, err := io.CopyN(&end, log, logEndBytes)
		end.Next(max(end.Len()-logEndBytes, 0))
		if errors.Is(err, io.EOF) {
			return end.Bytes(), nil
		}
		if err != nil {
			return nil, err
		}
	}
}

// refusalOf knows a rate limit as GitHub describes it. GitLab's has the status 429 and Retry-After, and Gitea has none.
func refusalOf(response *http.Response, now time.Time) *Error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 4*maxMessageChars)) // The status says enough without it.
	refusal := &Error{Status: response.StatusCode, Message: cmp.Or(job.OneLine(string(body), maxMessageChars), response.Status)}
	if refusal.Status == http.StatusForbidden || refusal.Status == http.StatusTooManyRequests {
		refusal.RetryAt = retryTime(refusal, response.Header, now)
	}
	return refusal
}

// retryTime is zero unless the refusal is a rate limit.
func retryTime(refusal *Error, header http.Header, now time.Time) time.Time {
	seconds, secondsErr := strconv.ParseInt(header.Get("Retry-After"), 10, 32)
	reset, resetErr := strconv.ParseInt(header.Get("X-Ratelimit-Reset"), 10, 64)
	switch {
	case secondsErr == nil:
		return now.Add(time.Duration(seconds) * time.Second)
	case resetErr == nil && header.Get("X-Ratelimit-Remaining") == "0":
		return time.Unix(reset, 0)
	case refusal.Status == http.StatusTooManyRequests || strings.Contains(refusal.Message, "rate limit"):
		return now.Add(time.Minute)
	}
	return time.Time{}
}

// withoutRedirects keeps a token from going anywhere but to its forge.
func withoutRedirects(transport http.RoundTripper) *http.Client {
	refuse := func(*http.Request, []*http.Request) error {
		return &Error{Status: http.StatusMovedPermanently, Message: "the repository has moved, so begin from its new address"}
	}
	return &http.Client{Transport: transport, Timeout: requestTimeout, CheckRedirect: refuse}
}

func bearer(token string, next http.RoundTripper) http.RoundTripper {
	return &oauth2.Transport{Source: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token}), Base: next}
}

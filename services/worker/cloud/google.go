package cloud

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"sync/atomic"
	"time"

	"cloud.google.com/go/compute/metadata"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"golang.org/x/sync/singleflight"

	"github.com/agentshim/agentshim/pkg/config"
)

const googleScope = "https://www.googleapis.com/auth/cloud-platform"

// GoogleRemedy is the API.Remedy for Vertex AI.
const GoogleRemedy = "set GOOGLE_APPLICATION_CREDENTIALS for an identity that may call Vertex AI in the project"

// VertexModel is a pattern for the name of a model in a path.
const VertexModel = `\w[\w.@-]*`

// VertexURL returns the address of Vertex AI in a location, without a version.
func VertexURL(location string) string {
	switch location {
	case "global":
		return "https://aiplatform.googleapis.com"
	case "us", "eu":
		return "https://aiplatform." + location + ".rep.googleapis.com"
	}
	return "https://" + location + "-aiplatform.googleapis.com"
}

// An old project's ID may start with a domain and a colon.
var projectName = regexp.MustCompile(`^[a-z0-9][a-z0-9.:-]*$`)

// CheckProject fails unless a variable's value can be a project's ID or number.
func CheckProject(variable, project string) error {
	if !projectName.MatchString(project) {
		return fmt.Errorf("%s is %q: set it to the ID of a Google Cloud project", variable, project)
	}
	return nil
}

// Google is a Signer with Google's application default credentials.
type Google struct {
	// file is empty if the credentials come from the metadata server.
	file         string
	quotaProject string
	transport    http.RoundTripper

	token    atomic.Pointer[googleToken]
	renewals singleflight.Group
}

type googleToken struct {
	value        string
	quotaProject string
	renewAt      time.Time
}

// googleFile is what we read of a credentials file. The library reads the rest.
type googleFile struct {
	Type         google.CredentialsType `json:"type"`
	Project      string                 `json:"project_id"`
	QuotaProject string                 `json:"quota_project_id"`
}

// NewGoogle returns the credentials of an environment. It asks no server yet.
func NewGoogle(env map[string]string) *Google {
	return &Google{
		file:         config.GoogleCredentialsFile(env),
		quotaProject: env["GOOGLE_CLOUD_QUOTA_PROJECT"],
		transport:    identityTransport(env),
	}
}

// Project returns the project that the credentials' file names, or "".
func (g *Google) Project() string {
	_, about, _ := g.readFile() // Sign reports a file that cannot be read.
	return about.Project
}

// Sign implements Signer.
func (g *Google) Sign(request *http.Request, _ []byte) error {
	token, err := g.currentToken(request.Context())
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+token.value)
	if project := cmp.Or(g.quotaProject, token.quotaProject); project != "" {
		request.Header.Set("X-Goog-User-Project", project)
	}
	return nil
}

// currentToken renews the token if that is due. Requests share a renewal, which goes on if one of them gives up.
func (g *Google) currentToken(ctx context.Context) (*googleToken, error) {
	if token := g.token.Load(); token != nil && time.Now().Before(token.renewAt) {
		return token, nil
	}
	select {
	case renewal := <-g.renewals.DoChan("", g.renew):
		return g.token.Load(), renewal.Err
	case <-ctx.Done():
		if g.file == "" {
			return nil, noMetadataServer(ctx.Err())
		}
		return nil, ctx.Err()
	}
}

func (g *Google) renew() (any, error) {
	ctx, cancel := context.WithTimeout(context.Background(), identityTimeout)
	defer cancel()
	fetch := g.tokenFromFile
	if g.file == "" {
		fetch = tokenFromMetadataServer
	}
	token, err := fetch(ctx)
	if err == nil {
		g.token.Store(token)
	}
	return nil, err
}

// tokenFromFile reads the file anew, so that a key can be replaced without a restart.
func (g *Google) tokenFromFile(ctx context.Context) (*googleToken, error) {
	content, about, err := g.readFile()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoCredentials, err)
	}
	watcher := &outageWatcher{transport: g.transport}
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: watcher, Timeout: identityTimeout})
	credentials, err := google.CredentialsFromJSONWithType(ctx, content, about.Type, googleScope)
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrNoCredentials, g.file, err)
	}
	token, err := credentials.TokenSource.Token()
	if err != nil && watcher.sawOutage.Load() {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoCredentials, err)
	}
	return &googleToken{value: token.AccessToken, quotaProject: about.QuotaProject, renewAt: token.Expiry.Add(-renewEarly)}, nil
}

func (g *Google) readFile() (content []byte, about googleFile, err error) {
	content, err = os.ReadFile(g.file)
	if err != nil {
		return nil, about, err
	}
	if json.Unmarshal(content, &about) != nil { // Its error may quote a part of the file.
		return nil, about, fmt.Errorf("%s is not a credentials file in JSON", g.file)
	}
	return content, about, nil
}

// tokenFromMetadataServer does without the library's token source, which gives up for good if the server is slow to answer once.
func tokenFromMetadataServer(ctx context.Context) (*googleToken, error) {
	client := metadata.NewClient(&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}) // No proxy could reach it.
	answer, err := client.GetWithContext(ctx, "instance/service-accounts/default/token")
	if failure, ok := errors.AsType[*metadata.Error](err); ok && IsOutage(failure.Code) {
		return nil, err
	}
	if err != nil {
		return nil, noMetadataServer(err)
	}
	var token oauth2.Token
	if json.Unmarshal([]byte(answer), &token) != nil || token.AccessToken == "" {
		return nil, noMetadataServer(errors.New("its answer holds none"))
	}
	return &googleToken{value: token.AccessToken, renewAt: time.Now().Add(time.Duration(token.ExpiresIn)*time.Second - renewEarly)}, nil
}

func noMetadataServer(cause error) error {
	return fmt.Errorf("%w: there is no credentials file, and no metadata server gives a token: %w", ErrNoCredentials, cause)
}

// outageWatcher notes whether a service was unable to answer, since most of the library's errors are only text.
type outageWatcher struct {
	transport http.RoundTripper
	sawOutage atomic.Bool
}

func (w *outageWatcher) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.transport.RoundTrip(request)
	w.sawOutage.Store(err != nil || IsOutage(response.StatusCode))
	return response, err
}

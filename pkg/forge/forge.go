// Package forge opens and reads pull requests on GitHub, GitLab and Gitea. No method merges one.
package forge

import (
	"context"
	"fmt"
	"iter"
	"net/http"

	"github.com/agentshim/agentshim/pkg/config"
)

const (
	pageSize = 100
	// maxItems bounds each list. A pull request with more comments cannot be followed.
	maxItems = 5000
)

// Client reaches one repository. Its methods fail with an *Error if the forge has answered with one.
type Client interface {
	// Find returns the open pull request from one of the repository's own branches, or nil.
	Find(ctx context.Context, branch string) (*PullRequest, error)
	Get(ctx context.Context, number int64) (PullRequest, error)
	// Create uses the Branch, Base, Title, Body and Draft.
	Create(context.Context, PullRequest) (PullRequest, error)
	// Update changes the Base, Title, Body and Draft.
	Update(ctx context.Context, from, to PullRequest) error

	// Comments returns what has been said in the discussion, in reviews and on lines. It leaves out approvals and empty reviews.
	Comments(ctx context.Context, number int64) ([]Comment, error)
	Say(ctx context.Context, number int64, markdown string) error
	// MayWrite reports whether somebody may push to the repository.
	MayWrite(context.Context, Author) (bool, error)
	// CheckCanFollow fails if the token lacks the right that MayWrite needs.
	CheckCanFollow(context.Context) error

	// FailedChecks returns those of the pull request's head.
	FailedChecks(context.Context, PullRequest) ([]Check, error)
}

// PullRequest is also GitLab's merge request.
type PullRequest struct {
	Number int64
	URL    string
	IsOpen bool
	// Branch is to be merged into Base. Head is its commit.
	Branch string
	Base   string
	Head   string
	// Title has no prefix that marks a draft.
	Title string
	Body  string
	Draft bool
	// MayConflict is a hint. A forge also says so while it has yet to look, and Gitea of every draft.
	MayConflict bool

	// handle is GitHub's node ID, and pipeline the ID of GitLab's for the head.
	handle   string
	pipeline int64
}

// Comment is something that has been said on a pull request.
type Comment struct {
	// ID is unique within the pull request.
	ID     string
	Author Author
	Body   string
	// Path and Line are set for a comment on a line.
	Path string
	Line int64
}

// Author is an account.
type Author struct {
	ID   int64
	Name string
}

// Check is a failed run of CI.
type Check struct {
	// ID differs for each run.
	ID      string
	Name    string
	Summary string
	// Log returns the end of the run's log. It is nil, or fails, if the forge has none.
	Log func(context.Context) (string, error)
}

// Open returns a client for a repository. It makes no request.
func Open(settings *config.Settings, address string, transport http.RoundTripper) (Client, error) {
	place, err := settings.ForgeOf(address)
	if err != nil {
		return nil, err
	}
	guarded := guard{next: transport}
	forLogs := guard{next: transport, onlyLogs: true}
	if app := appFor(settings, place, guarded); app != nil {
		return openGitHub(place, app, forLogs)
	}
	token := settings.ForgeLogin()
	if token == "" {
		return nil, errNoToken
	}
	switch place.Kind {
	case config.GitHub:
		return openGitHub(place, bearer(token, guarded), forLogs)
	case config.GitLab:
		return openGitLab(place, token, guarded)
	}
	return gitea{place: place, token: token, http: withoutRedirects(guarded)}, nil
}

// collect reads a list to its end.
func collect[T any](list iter.Seq2[T, error]) ([]T, error) {
	var items []T
	for item, err := range list {
		if err != nil {
			return nil, err
		}
		items = append(items, item)
		if len(items) > maxItems {
			return nil, fmt.Errorf("the forge lists over %d items, which is the limit", maxItems)
		}
	}
	return items, nil
}

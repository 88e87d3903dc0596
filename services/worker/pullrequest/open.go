// Package pullrequest opens pull requests, and does the workers' part in following them: it reads their news, and posts replies.
package pullrequest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/agentshim/agentshim/pkg/forge"
	"github.com/agentshim/agentshim/pkg/job"
)

const (
	maxTries = 5
	// patience is how long a caller is kept waiting for a rate limit to end.
	patience = 2 * time.Minute
)

// Order asks for the pull request of a branch that has just been pushed.
type Order struct {
	job.PullRequest
	Branch string
	// Target is the base of a new pull request, unless the caller has named one.
	Target   string
	Evidence Evidence
}

// Open creates a branch's pull request, or updates the one that is open. Doing so again changes nothing.
func Open(ctx context.Context, client forge.Client, order Order) (forge.PullRequest, error) {
	return Patiently(ctx, func() (forge.PullRequest, error) {
		existing, err := order.find(ctx, client)
		if err != nil {
			return forge.PullRequest{}, err
		}
		if existing == nil {
			return client.Create(ctx, order.created())
		}
		updated := order.updated(*existing)
		if updated == *existing || !existing.IsOpen {
			return *existing, nil
		}
		return updated, client.Update(ctx, *existing, updated)
	})
}

func (o Order) find(ctx context.Context, client forge.Client) (*forge.PullRequest, error) {
	if o.Number == 0 {
		return client.Find(ctx, o.Branch)
	}
	pull, err := client.Get(ctx, o.Number)
	return &pull, err
}

func (o Order) created() forge.PullRequest {
	return forge.PullRequest{
		Branch: o.Branch,
		Base:   cmp.Or(o.Base, o.Target),
		Title:  o.Title,
		Body:   withEvidence(ownMark+"\n"+o.Body, o.Evidence),
		Draft:  o.Draft || !o.Evidence.Holds(),
	}
}

// updated leaves all but the evidence alone in a pull request that a person has opened.
func (o Order) updated(pull forge.PullRequest) forge.PullRequest {
	before := pull.Body
	if isOurs(before) {
		pull.Title = cmp.Or(o.Title, pull.Title)
		pull.Base = cmp.Or(o.Base, pull.Base)
		if o.Body != "" {
			pull.Body = ownMark + "\n" + o.Body
		}
		// A person's choice between draft and ready stands until the evidence changes.
		if saysVerified(before) != o.Evidence.Holds() {
			pull.Draft = o.Draft || !o.Evidence.Holds()
		}
		pull.Draft = pull.Draft || o.Draft && o.Number == 0
	}
	pull.Body = withEvidence(pull.Body, o.Evidence)
	return pull
}

// Patiently repeats requests that a forge has failed or put off. They must change nothing when they are made again.
func Patiently[T any](ctx context.Context, ask func() (T, error)) (T, error) {
	var last error
	attempt := func() (result T, _ error) {
		result, last = ask()
		refusal, isRefusal := errors.AsType[*forge.Error](last)
		switch {
		case last == nil:
			return result, nil
		case !isRefusal || refusal.Status >= http.StatusInternalServerError:
			return result, last
		case !refusal.RetryAt.IsZero():
			return result, &backoff.RetryAfterError{Duration: max(time.Until(refusal.RetryAt), time.Second)}
		}
		return result, backoff.Permanent(last)
	}
	result, err := backoff.Retry(ctx, attempt, backoff.WithMaxTries(maxTries), backoff.WithMaxElapsedTime(patience))
	if err == nil {
		return result, nil
	}
	return result, explain(last)
}

func explain(err error) error {
	refusal, isRefusal := errors.AsType[*forge.Error](err)
	switch {
	case !isRefusal:
		return err
	case !refusal.RetryAt.IsZero():
		return job.Errorf(job.RateLimited, "%v: send this again after %s", err, refusal.RetryAt.UTC().Format(time.RFC3339))
	case refusal.Status == http.StatusUnauthorized || refusal.Status == http.StatusForbidden:
		return job.Errorf(job.AuthError, "%v: have the operator check that the forge's token is current, and has the rights", err)
	}
	return fmt.Errorf("%w: check the repository and the base, and send this again", err)
}

// Package webhook posts the news of jobs, signed as Standard Webhooks.
package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

// timeout bounds one try.
const timeout = 15 * time.Second

// Sender does the errands of job.PostQueue.
type Sender struct {
	Settings *config.Settings
	// Render returns the body of a post, and any headers of its own.
	Render func(job.Post) (body any, header http.Header)
}

// client follows no redirect, which could lead to an address that is not allowed.
var client = &http.Client{
	Timeout:       timeout,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Send implements broker.ErrandFunc. Each try has the errand's ID, by which a receiver knows a post that it has had.
func (s Sender) Send(ctx context.Context, errand job.Errand) (*job.Errand, error) {
	post := *errand.Post
	if err := s.Settings.CheckNotifyURL(post.To.URL); err != nil {
		slog.WarnContext(ctx, "a post is dropped, since its address is no longer allowed", "job_id", post.Job.ID, "error", err)
		return nil, nil
	}
	request, err := s.newRequest(ctx, "msg_"+errand.ID, post)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("post job %s to %s: %w", post.Job.ID, request.Host, failure.Err) // The rest of the URL may be secret.
	}
	defer response.Body.Close()
	if response.StatusCode/100 == 2 || response.StatusCode == http.StatusGone {
		return nil, nil
	}
	seconds, _ := strconv.ParseInt(response.Header.Get("Retry-After"), 10, 32) // Without it, the usual delay holds.
	return nil, &broker.Postponement{
		Cause: fmt.Errorf("post job %s to %s: %s", post.Job.ID, request.Host, response.Status),
		Until: time.Now().Add(time.Duration(seconds) * time.Second),
	}
}

func (s Sender) newRequest(ctx context.Context, id string, post job.Post) (*http.Request, error) {
	content, header := s.Render(post)
	body, err := json.Marshal(content)
	if err != nil {
		return nil, err
	}
	signer, err := standardwebhooks.NewWebhookRaw(s.Settings.NotifyKey())
	if err != nil {
		return nil, err
	}
	now := time.Now()
	signature, err := signer.Sign(id, now, body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, post.To.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(standardwebhooks.HeaderWebhookID, id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return request, nil
}

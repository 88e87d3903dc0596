// Package client calls a gateway, remote or local. Client is for the commands that people type, and Bridge is for `stdio`.
package client

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
)

// maxErrorBytes is how much of a failed response is read for its message.
const maxErrorBytes = 64 << 10

// Client calls a gateway's REST API. It is safe for concurrent use.
type Client struct {
	// URL is the gateway's, with no path.
	URL  string
	HTTP *http.Client
	// Token returns the bearer token. It is nil for the local engine, whose transport authenticates.
	Token func(context.Context) (string, error)
}

// StatusError is a response whose HTTP status is not a success.
type StatusError struct {
	Status  int
	Message string
}

func (e *StatusError) Error() string { return e.Message }

func newStatusError(status int, body []byte) *StatusError {
	var failure api.Failure
	_ = json.Unmarshal(body, &failure) // A proxy's error page is not JSON.
	message := failure.Error
	if status == http.StatusUnauthorized {
		message = "the gateway does not know this caller: set SHIM_TOKEN to a valid token, or run `agentshim login`"
	} else if message == "" {
		message = fmt.Sprintf("the gateway answered %d: %s", status, job.OneLine(string(body), 200))
	}
	return &StatusError{Status: status, Message: message}
}

// Call calls a tool, and decodes the JSON in its text into result. If the tool fails, its text is the error.
func (c *Client) Call(ctx context.Context, tool string, args, result any) error {
	body, err := json.Marshal(args)
	if err != nil {
		return err
	}
	var reply api.ToolResult
	if err := c.fetch(ctx, http.MethodPost, "/api/tools/"+tool, body, &reply); err != nil {
		return err
	}
	if len(reply.Content) == 0 {
		return fmt.Errorf("%s gave no result: check that SHIM_URL leads to agentshim", tool)
	}
	if reply.IsError {
		return errors.New(reply.Content[0].Text)
	}
	return json.Unmarshal([]byte(reply.Content[0].Text), result)
}

// ReadJob writes all the pages of a job's text to out, beginning at the offset in args.
func (c *Client) ReadJob(ctx context.Context, args api.ReadJob, out io.Writer) error {
	for {
		var page api.TextPage
		if err := c.Call(ctx, "read_job", args, &page); err != nil {
			return err
		}
		if _, err := io.WriteString(out, page.Text); err != nil {
			return err
		}
		if page.NextOffset == nil {
			return nil
		}
		args.Offset = float64(*page.NextOffset)
	}
}

// Export writes a conversation's archive to out. It fails if that was cut off.
// If it is whole but out of date, it writes it, and then fails.
func (c *Client) Export(ctx context.Context, conversation api.ConversationRef, out io.Writer) error {
	query := url.Values{"context_id": {conversation.ContextID}, "agent": {conversation.Agent}}
	response, err := c.open(ctx, http.MethodGet, "/api/export?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// A proxy may turn a broken connection into a clean end, so only gzip's own end shows that the archive is whole.
	unpacked, err := gzip.NewReader(io.TeeReader(response.Body, out))
	if err == nil {
		_, err = io.Copy(io.Discard, unpacked)
	}
	if err != nil {
		return fmt.Errorf("the export broke off, so the archive is incomplete: %w", err)
	}
	if behind := response.Header.Get(api.BehindHeader); behind != "" {
		return errors.New(behind)
	}
	return nil
}

// WhoAmI returns the caller that the gateway takes this client for.
func (c *Client) WhoAmI(ctx context.Context) (api.WhoAmI, error) {
	var who api.WhoAmI
	err := c.fetch(ctx, http.MethodGet, "/whoami", nil, &who)
	return who, err
}

// Usage returns what was used in the last days.
func (c *Client) Usage(ctx context.Context, days int) ([]api.UsageRow, error) {
	var rows []api.UsageRow
	err := c.fetch(ctx, http.MethodGet, fmt.Sprintf("/api/usage?days=%d", days), nil, &rows)
	return rows, err
}

// NewTicket returns a link that signs a browser in to the console.
func (c *Client) NewTicket(ctx context.Context) (api.Ticket, error) {
	var ticket api.Ticket
	err := c.fetch(ctx, http.MethodPost, "/api/ticket", nil, &ticket)
	return ticket, err
}

// CheckReady returns an error unless the readiness probe passes.
func (c *Client) CheckReady(ctx context.Context) error {
	return c.fetch(ctx, http.MethodGet, "/readyz", nil, new(any))
}

// fetch decodes the JSON body of a successful response.
func (c *Client) fetch(ctx context.Context, method, path string, body []byte, result any) error {
	response, err := c.open(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return json.NewDecoder(response.Body).Decode(result)
}

// open returns a successful response, and a *StatusError for any other.
func (c *Client) open(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	response, err := c.do(ctx, method, path, body, nil)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response, nil
	}
	defer response.Body.Close()
	message, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes)) // Without it, the status says enough.
	return nil, newStatusError(response.StatusCode, message)
}

// do sends a request with the token, and returns the response whatever its status.
func (c *Client) do(ctx context.Context, method, path string, body []byte, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Content-Type", "application/json")
	if c.Token != nil {
		token, err := c.Token(ctx)
		if err != nil {
			return nil, &StatusError{Status: http.StatusUnauthorized, Message: err.Error()}
		}
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := c.HTTP.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok && c.Token == nil {
		return nil, failure.Err // The local engine's URL would mean nothing to the user.
	}
	if err != nil {
		return nil, fmt.Errorf("%w: check SHIM_URL", err)
	}
	return response, nil
}

// Package client calls a gateway, remote or local. Client is for the commands that people type, and Bridge is for `stdio`.
package client

import (
	"bytes"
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
	// AgentWithSession, if set, returns the agent whose own CLI has a session with an ID on this machine, or "".
	AgentWithSession func(id string) string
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
	content, err := c.call(ctx, tool, args)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(content.Text), result)
}

// ListJobs returns as many jobs as the query's limit asks for, since a page of a search may be short.
// They stay JSON, which keeps the fields that a newer gateway adds.
func (c *Client) ListJobs(ctx context.Context, query api.ListJobs) ([]json.RawMessage, error) {
	jobs := []json.RawMessage{}
	limit := *query.Limit
	for {
		reply, err := c.result(ctx, "list_jobs", query)
		if err != nil {
			return nil, err
		}
		var page []json.RawMessage
		if err := json.Unmarshal([]byte(reply.Content[0].Text), &page); err != nil {
			return nil, err
		}
		jobs = append(jobs, page...)
		left := limit - float64(len(jobs))
		if left < 1 || reply.Meta == nil || reply.Meta.NextCursor == "" {
			return jobs, nil
		}
		query.Cursor = reply.Meta.NextCursor
		query.Limit = &left
	}
}

// call returns what a tool gives.
func (c *Client) call(ctx context.Context, tool string, args any) (api.Content, error) {
	reply, err := c.result(ctx, tool, args)
	if err != nil {
		return api.Content{}, err
	}
	return reply.Content[0], nil
}

// result returns a tool's whole result, which has content and is no error.
func (c *Client) result(ctx context.Context, tool string, args any) (api.ToolResult, error) {
	body, err := json.Marshal(args)
	if err != nil {
		return api.ToolResult{}, err
	}
	header := http.Header{}
	if message, ok := args.(api.SendMessage); ok {
		c.markNativeSession(header, message.ContextID)
	}
	response, err := c.do(ctx, http.MethodPost, "/api/tools/"+tool, body, header)
	if err != nil {
		return api.ToolResult{}, err
	}
	var reply api.ToolResult
	switch err := decode(response, &reply); {
	case err != nil:
		return api.ToolResult{}, err
	case len(reply.Content) == 0:
		return api.ToolResult{}, fmt.Errorf("%s gave no result: check that SHIM_URL leads to agentshim", tool)
	case reply.IsError:
		return api.ToolResult{}, errors.New(reply.Content[0].Text)
	}
	return reply, nil
}

// markNativeSession tells the gateway if a message's context_id is the ID of a native session, which it cannot know.
func (c *Client) markNativeSession(header http.Header, contextID string) {
	if c.AgentWithSession == nil {
		return
	}
	if agent := c.AgentWithSession(contextID); agent != "" {
		header.Set(api.NativeSessionHeader, agent)
	}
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

// WhoAmI returns the caller that the gateway takes this client for.
func (c *Client) WhoAmI(ctx context.Context) (api.WhoAmI, error) {
	var who api.WhoAmI
	err := c.fetch(ctx, http.MethodGet, "/whoami", nil, &who)
	return who, err
}

// Overview returns how the caller's agents and their workers are.
func (c *Client) Overview(ctx context.Context) (api.Overview, error) {
	var overview api.Overview
	err := c.fetch(ctx, http.MethodGet, "/api/overview", nil, &overview)
	return overview, err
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
	response, err := c.do(ctx, method, path, body, nil)
	if err != nil {
		return err
	}
	return decode(response, result)
}

// decode decodes and closes the JSON body of a successful response.
func decode(response *http.Response, result any) error {
	if err := checkStatus(response); err != nil {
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
	if err := checkStatus(response); err != nil {
		return nil, err
	}
	return response, nil
}

// checkStatus closes a response that is no success, and returns its *StatusError.
func checkStatus(response *http.Response) error {
	if response.StatusCode == http.StatusOK {
		return nil
	}
	defer response.Body.Close()
	message, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes)) // Without it, the status says enough.
	return newStatusError(response.StatusCode, message)
}

// do sends a request whose body is JSON, and returns the response whatever its status.
func (c *Client) do(ctx context.Context, method, path string, body []byte, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Content-Type", "application/json")
	return c.send(request)
}

// send sends a request with the token.
func (c *Client) send(request *http.Request) (*http.Response, error) {
	if c.Token != nil {
		token, err := c.Token(request.Context())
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

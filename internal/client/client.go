// Package client calls a gateway, remote or local, for `stdio` and the commands that people type.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"

	"github.com/agentshim/agentshim/pkg/job"
)

// Client is safe for concurrent use.
type Client struct {
	// URL is the gateway's, with no path. For the local engine any will do.
	URL  string
	HTTP *http.Client
	// Token returns the bearer token, unless it is nil.
	Token func(context.Context) (string, error)
}

// StatusError is a gateway's answer that is no success.
type StatusError struct {
	Status  int
	Message string
}

func (r *StatusError) Error() string { return r.Message }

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
		return nil, failure.Err // the local engine has no URL to speak of
	}
	if err != nil {
		return nil, fmt.Errorf("%w: check SHIM_URL", err)
	}
	return response, nil
}

func newStatusError(status int, body []byte) *StatusError {
	var told struct{ Error string }
	_ = json.Unmarshal(body, &told) // a proxy's page is no JSON
	message := cmp.Or(told.Error, fmt.Sprintf("the gateway answered %d: %s", status, job.OneLine(string(body), 200)))
	if status == http.StatusUnauthorized {
		message = "the gateway does not know this caller: set SHIM_TOKEN to a valid token, or run `agentshim login`"
	}
	return &StatusError{Status: status, Message: message}
}

// open returns the body of a response that is a success.
func (c *Client) open(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	response, err := c.do(ctx, method, path, body, nil)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		said, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // the status says enough
		return nil, newStatusError(response.StatusCode, said)
	}
	return response.Body, nil
}

// Fetch decodes the JSON that a request gives.
func (c *Client) Fetch(ctx context.Context, method, path string, body []byte, into any) error {
	answer, err := c.open(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer answer.Close()
	return json.NewDecoder(answer).Decode(into)
}

// Download writes out what a path gives.
func (c *Client) Download(ctx context.Context, path string, out io.Writer) error {
	body, err := c.open(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(out, body)
	return err
}

// Args are a tool's arguments.
type Args = map[string]any

// ToolError is a result with isError.
type ToolError string

func (e ToolError) Error() string { return string(e) }

// Call calls a tool, and decodes the JSON in its text.
func (c *Client) Call(ctx context.Context, tool string, args Args, into any) error {
	body, err := json.Marshal(args)
	if err != nil {
		return err
	}
	var result struct {
		Content [1]struct{ Text string }
		IsError bool
	}
	if err := c.Fetch(ctx, http.MethodPost, "/api/tools/"+tool, body, &result); err != nil {
		return err
	}
	if result.IsError {
		return ToolError(result.Content[0].Text)
	}
	return json.Unmarshal([]byte(result.Content[0].Text), into)
}

// Read writes out all the pages of a tool that gives a text, from args' offset on.
func (c *Client) Read(ctx context.Context, tool string, args Args, out io.Writer) error {
	for args = maps.Clone(args); ; {
		var page struct {
			Text       string
			NextOffset int
		}
		if err := c.Call(ctx, tool, args, &page); err != nil {
			return err
		}
		if _, err := io.WriteString(out, page.Text); err != nil || page.NextOffset == 0 {
			return err
		}
		args["offset"] = page.NextOffset
	}
}

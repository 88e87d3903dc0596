package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/agentshim/agentshim/pkg/api"
)

func queryFor(conversation api.ConversationRef) string {
	return "?" + url.Values{"context_id": {conversation.ContextID}, "agent": {conversation.Agent}}.Encode()
}

// Conversation describes one of the caller's conversations.
func (c *Client) Conversation(ctx context.Context, ref api.ConversationRef) (api.Conversation, error) {
	var conversation api.Conversation
	err := c.fetch(ctx, http.MethodGet, "/api/conversation"+queryFor(ref), nil, &conversation)
	return conversation, explainOlderGateway(err)
}

// explainOlderGateway gives the remedy if a gateway does not know a path, which it says in other words than our own.
func explainOlderGateway(err error) error {
	if failure, ok := errors.AsType[*StatusError](err); ok && strings.HasSuffix(failure.Message, "404 page not found") {
		return errors.New("the gateway is older than this command: have it upgraded")
	}
	return err
}

// ReadFile writes the whole of a file in a conversation's workspace to out, or a folder's listing.
// It calls checkBinary before it writes a file that is no text.
func (c *Client) ReadFile(ctx context.Context, args api.ReadFile, out io.Writer, checkBinary func() error) error {
	for {
		content, err := c.call(ctx, "read_file", args)
		if err != nil {
			return err
		}
		if content.Type != api.ContentText {
			if err := checkBinary(); err != nil {
				return err
			}
			return writeBinary(out, content)
		}
		var page api.TextPage
		if err := json.Unmarshal([]byte(content.Text), &page); err != nil {
			return err
		}
		if _, err := io.WriteString(out, page.Text); err != nil || page.NextOffset == nil {
			return err
		}
		args.Offset = float64(*page.NextOffset)
	}
}

func writeBinary(out io.Writer, content api.Content) error {
	data := content.Data
	if content.Resource != nil {
		data = content.Resource.Blob
	}
	_, err := out.Write(data)
	return err
}

// Export writes a conversation's archive to out. It fails if that was cut off.
// If it is whole but out of date, it writes it, and then fails.
func (c *Client) Export(ctx context.Context, conversation api.ConversationRef, out io.Writer) error {
	response, err := c.open(ctx, http.MethodGet, "/api/export"+queryFor(conversation), nil)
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

// OpenExport returns the tar file of a conversation's archive, if the conversation is still as it was described.
// Only a read that ends with io.EOF shows that the archive is whole.
func (c *Client) OpenExport(ctx context.Context, conversation api.Conversation) (io.ReadCloser, error) {
	ref := api.ConversationRef{ContextID: conversation.ContextID, Agent: conversation.Agent}
	response, err := c.open(ctx, http.MethodGet, "/api/export"+queryFor(ref), nil)
	if err != nil {
		return nil, err
	}
	unpacked, err := gzip.NewReader(response.Body)
	if err == nil && response.Header.Get(api.RevisionHeader) != conversation.Revision {
		err = errors.New("a turn has just ended in the conversation: try again")
	}
	if err != nil {
		return nil, errors.Join(err, response.Body.Close())
	}
	return struct {
		io.Reader
		io.Closer
	}{unpacked, response.Body}, nil
}

// CheckImport asks how an import would go. It fails if the gateway would refuse it.
func (c *Client) CheckImport(ctx context.Context, description api.Import) (api.ImportPlan, error) {
	body, err := json.Marshal(description)
	if err != nil {
		return api.ImportPlan{}, err
	}
	var plan api.ImportPlan
	err = c.fetch(ctx, http.MethodPost, api.ImportPath+"/check", body, &plan)
	return plan, explainOlderGateway(err)
}

// Import uploads the archive in a file, and returns the conversation that it has become.
func (c *Client) Import(ctx context.Context, archiveFile string) (api.Conversation, error) {
	file, err := os.Open(archiveFile)
	if err != nil {
		return api.Conversation{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return api.Conversation{}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+api.ImportPath, io.NewSectionReader(file, 0, info.Size()))
	if err != nil {
		return api.Conversation{}, err
	}
	request.ContentLength = info.Size()
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(file, 0, info.Size())), nil }
	request.Header.Set("Content-Type", "application/zstd")
	response, err := c.send(request)
	if err != nil {
		return api.Conversation{}, fmt.Errorf("the upload broke off: %w", err)
	}
	var conversation api.Conversation
	err = decode(response, &conversation)
	if response.StatusCode == http.StatusRequestEntityTooLarge {
		err = fmt.Errorf("a proxy in front of the gateway refused the upload of %d MiB: have it allow that for %s",
			info.Size()>>20, api.ImportPath)
	}
	return conversation, err
}

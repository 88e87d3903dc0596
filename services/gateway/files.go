package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/pkg/snapshot/diff"
)

const (
	maxTextFileBytes   = 64 << 20
	maxBinaryFileBytes = 8 << 20
)

func (g *Gateway) fileTools(conn *connection) []*tool {
	return []*tool{{
		name: "read_file", run: g.readFile, required: []string{"context_id", "path"}, annotations: readOnly(),
		description: "Read a file, or list a folder, in a conversation's private workspace.",
		properties: properties{
			"context_id": text(""), "path": text(". for the top."), "agent": choice("", conn.caller.Agents...),
			"offset": number(""), "max_chars": number(""), "caller": unlisted(text("")),
		},
	}}
}

// contextArguments name one context.
type contextArguments struct {
	ContextID string `json:"context_id"`
	Agent     string `json:"agent"`
	Caller    string `json:"caller"`
}

// findContext needs no agent if only one has a context with that ID.
func (g *Gateway) findContext(ctx context.Context, conn *connection, args contextArguments) (found *job.Conversation, err error) {
	agents, agentErr := conn.agentsFor(args.Agent)
	caller, err := conn.callerFor(args.Caller, false)
	if err := errors.Join(agentErr, err, conn.checkID("context_id", args.ContextID)); err != nil {
		return nil, err
	}
	for _, agent := range agents {
		switch c, err := g.broker.Conversation(ctx, job.Address{Caller: caller, Agent: agent, ID: args.ContextID}); {
		case errors.Is(err, broker.ErrNotFound):
		case err != nil:
			return nil, job.AsError(err, job.StoreError)
		case found != nil:
			return nil, fmt.Errorf("both %s and %s have a context with this id: say which agent", found.Address.Agent, agent)
		default:
			found = c
		}
	}
	if found == nil {
		return nil, fmt.Errorf("context %w: %s", broker.ErrNotFound, args.ContextID)
	}
	if found.Expired {
		return nil, &job.Error{Code: job.SessionExpired}
	}
	return found, nil
}

// readFile reads the last checkpoint, so it needs no worker, and no path can lead outside it.
func (g *Gateway) readFile(ctx context.Context, c *call) (*mcp.CallToolResult, error) {
	var args struct {
		contextArguments
		textArguments
		Path string `json:"path"`
	}
	if err := c.decode(&args); err != nil {
		return nil, err
	}
	if err := args.check(); err != nil {
		return nil, err
	}
	conversation, err := g.findContext(ctx, c.connection, args.contextArguments)
	switch {
	case err != nil:
		return nil, err
	case conversation.Workspace.Directory != "":
		return nil, fmt.Errorf("this context works in %s, which is not stored: read the file there", conversation.Workspace.Directory)
	case conversation.Checkpoint.Unsaved:
		return nil, job.Errorf(job.StoreError, "the last turn could not be saved, so the stored files are out of date: read_job has its diff")
	}
	manifest, reader, err := snapshot.Load(ctx, g.blobs, conversation.Checkpoint.Files)
	if err != nil {
		return nil, job.AsError(err, job.StoreError)
	}
	at := path.Clean(cmp.Or(strings.TrimLeft(args.Path, "/"), "."))
	switch file := manifest[at]; {
	case at == "." || file != nil && file.Mode.IsDir():
		return jsonText(args.page(c.connection, listFolder(manifest, at)))
	case file == nil:
		return nil, fmt.Errorf("there is no %q in the stored workspace: give a path from its top, or . for a listing", job.CutChars(args.Path, 200))
	case file.Link != "":
		return nil, fmt.Errorf("%q is a link to %q, and links are not followed", at, file.Link)
	case file.Size() > maxTextFileBytes:
		return nil, tooLargeToRead(at, maxTextFileBytes)
	}
	content, err := reader.Bytes(manifest[at])
	if err != nil {
		return nil, job.AsError(err, job.StoreError)
	}
	if diff.IsText(content) {
		return jsonText(args.page(c.connection, string(content)))
	}
	return binaryResult(at, content)
}

func tooLargeToRead(at string, limit int) error {
	return fmt.Errorf("%q has more than %d MiB: get it with `agentshim sessions export`", at, limit>>20)
}

func listFolder(manifest snapshot.Manifest, dir string) string {
	var names []string
	for at, file := range manifest {
		if name := path.Base(at); path.Dir(at) == dir {
			if file.Mode.IsDir() {
				name += "/"
			}
			if strings.ContainsAny(name, "\n\"") || !utf8.ValidString(name) {
				name = strconv.Quote(name)
			}
			names = append(names, name+"\n")
		}
	}
	slices.Sort(names)
	return strings.Join(names, "")
}

func binaryResult(at string, content []byte) (*mcp.CallToolResult, error) {
	if len(content) > maxBinaryFileBytes {
		return nil, tooLargeToRead(at, maxBinaryFileBytes)
	}
	kind := http.DetectContentType(content)
	if slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.ImageContent{MIMEType: kind, Data: content}}}, nil
	}
	uri := url.URL{Scheme: "agentshim", Host: "workspace", Path: "/" + at}
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: uri.String(), MIMEType: kind, Blob: content}}}}, nil
}

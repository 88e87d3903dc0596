package tools

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/service"
)

// Result is the outcome of a tool call.
type Result struct {
	api.ToolResult
	// Deferred, if set, replaces the ToolResult: it is a job that the client is to poll for. See service.Connection.DeferAfter.
	Deferred *job.Job
	// Waiting is set beside the ToolResult if that is of a job which waits for an answer.
	Waiting *api.Turn
}

// Render turns what a method of the service has returned into a tool's result.
func Render(value any, err error) Result {
	if err != nil {
		return failure(err)
	}
	switch value := value.(type) {
	case service.Reply:
		return renderReply(value)
	case service.Answer:
		return renderAnswer(value)
	case service.JobList:
		return renderJobList(value)
	case service.File:
		return renderFile(value)
	case api.SessionList, api.ResetResult, api.RewindResult, *a2a.AgentCard:
		return structured(value)
	default:
		return jsonText(value)
	}
}

func renderReply(reply service.Reply) Result {
	switch {
	case reply.Deferred != nil:
		return Result{Deferred: reply.Deferred}
	case reply.Turn != nil:
		return renderTurn(reply.Turn)
	case reply.Handle != nil:
		return jsonText(reply.Handle)
	case reply.Answer != nil:
		return renderAnswer(*reply.Answer)
	case reply.BestOf != nil:
		return structured(reply.BestOf)
	case reply.Review != nil:
		return jsonText(reply.Review)
	case reply.Applied != nil:
		return text(string(reply.Applied))
	default:
		return text(string(reply.Push))
	}
}

func renderTurn(turn *api.Turn) Result {
	result := structured(turn)
	if turn.Input != nil {
		result.Waiting = turn
	}
	return result
}

func renderAnswer(answer service.Answer) Result {
	result := text(answer.Text)
	switch {
	case answer.Waiting != nil:
		result = renderTurn(answer.Waiting)
	case answer.BestOf != nil:
		result = structured(answer.BestOf)
	case answer.Failure != nil:
		result = jsonText(answer.Failure)
		result.IsError = true
	case answer.Structured != nil:
		encoded, err := encode(answer.Structured)
		if err != nil {
			return failure(err)
		}
		result.Structured = encoded
	}
	if answer.Joined {
		result.Meta = &api.ToolMeta{Joined: true}
	}
	return result
}

func renderJobList(list service.JobList) Result {
	result := jsonText(list.Jobs)
	if list.NextCursor != "" {
		result.Meta = &api.ToolMeta{NextCursor: list.NextCursor}
	}
	return result
}

func renderFile(file service.File) Result {
	if file.Page != nil {
		return jsonText(file.Page)
	}
	mimeType := http.DetectContentType(file.Binary)
	if api.ImageType(file.Binary) != "" {
		return content(api.Content{Type: api.ContentImage, MIMEType: mimeType, Data: file.Binary})
	}
	uri := url.URL{Scheme: "agentshim", Host: "workspace", Path: "/" + file.Path}
	resource := &api.Resource{URI: uri.String(), MIMEType: mimeType, Blob: file.Binary}
	return content(api.Content{Type: api.ContentResource, Resource: resource})
}

// structured gives an object both as text and as structured content, since each client shows only one of them.
func structured(value any) Result {
	encoded, err := encode(value)
	if err != nil {
		return failure(err)
	}
	result := text(string(encoded))
	result.Structured = encoded
	return result
}

func jsonText(value any) Result {
	encoded, err := encode(value)
	if err != nil {
		return failure(err)
	}
	return text(string(encoded))
}

// encode is json.Marshal without the escapes for HTML, since a model reads the text.
func encode(value any) (json.RawMessage, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(encoded.Bytes(), []byte("\n")), err
}

func failure(err error) Result {
	result := text(err.Error())
	result.IsError = true
	return result
}

func text(value string) Result { return content(api.Content{Type: api.ContentText, Text: value}) }

func content(block api.Content) Result {
	return Result{ToolResult: api.ToolResult{Content: []api.Content{block}}}
}

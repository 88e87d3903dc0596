package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"
	"github.com/agentshim/agentshim/services/gateway/tools"
)

// A client that declares elicitation is given a turn's input as a form for its user: in the answer to the call that waits
// (SEP-2322), or in the status of the call's task. It then repeats the call, or updates the task, with what the user said.

// maxRounds is how many forms one call shows. Clients give up on a call at its tenth, so the next input is a plain result.
const maxRounds = 8

// takesForms reports whether a client can show a form. One that names no mode can.
func takesForms(capabilities *sdk.ClientCapabilities) bool {
	if capabilities == nil || capabilities.Elicitation == nil {
		return false
	}
	return capabilities.Elicitation.Form != nil || capabilities.Elicitation.URL == nil
}

// formFor returns the request for an input, under the input's ID. The form's one field is named as in answer_job.
func formFor(agent string, input *api.Input) sdk.InputRequestMap {
	name := "answer"
	field := &jsonschema.Schema{Type: "string", Title: "Your answer"}
	if input.Kind == job.Approval {
		name = "allow"
		field = &jsonschema.Schema{Type: "boolean", Title: "Allow this one call"}
	}
	form := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{name: field}, Required: []string{name}}
	return sdk.InputRequestMap{input.ID: &sdk.ElicitParams{Mode: "form", Message: input.Describe(agent), RequestedSchema: form}}
}

// postForm gives a job what its user has said in a form. A form that was not filled in counts as a refusal.
func postForm(ctx context.Context, s *service.Service, j *job.Job, inputID string, form *sdk.ElicitResult) (*job.Job, error) {
	args := api.AnswerJob{JobRef: api.JobRef{JobID: j.ID}, InputID: inputID, Allow: new(false)}
	if form.Action == "accept" {
		args.Answer, _ = form.Content["answer"].(string)
		*args.Allow, _ = form.Content["allow"].(bool)
	}
	if input := service.InputOf(j); input != nil && input.ID == inputID {
		args.Answer = input.Choose(args.Answer)
	}
	conn := httpio.Connection(ctx)
	conn.InPerson = true
	posted, err := s.Messages.PostAnswer(ctx, conn, args)
	return posted.Job, err
}

// round is the requestState of a call that shows a form. It needs no signature, since it only names what the caller
// could name to answer_job, and an input takes one answer.
type round struct {
	jobID   string
	inputID string
	number  int
}

const roundFormat = "%s %s %d"

func (r round) String() string { return fmt.Sprintf(roundFormat, r.jobID, r.inputID, r.number) }

func parseRound(state string) (round, error) {
	var r round
	if _, err := fmt.Sscanf(state, roundFormat, &r.jobID, &r.inputID, &r.number); err != nil {
		return round{}, errors.New("requestState is not as this server gave it")
	}
	return r, nil
}

// callAgain serves a call that has been repeated with a form's outcome. It never starts the call's job anew.
// If the user has only dismissed the form, the job goes on waiting, and the round is the last.
func callAgain(
	ctx context.Context, s *service.Service, conn service.Connection, tool *tools.Tool, request *sdk.CallToolRequest,
) (tools.Result, round) {
	last, err := parseRound(request.Params.RequestState)
	if err != nil {
		return tools.Render(nil, err), last
	}
	j, err := s.Jobs.Find(ctx, conn, last.jobID)
	if err != nil {
		return tools.Render(nil, err), last
	}
	form, _ := request.Params.InputResponses[last.inputID].(*sdk.ElicitResult)
	if form == nil || form.Action == "cancel" {
		last.number = maxRounds
	} else if j, err = postForm(ctx, s, j, last.inputID, form); err != nil {
		return tools.Render(nil, fmt.Errorf("%w. To go on, call wait_for_job with job_id %q", err, last.jobID)), last
	}

	arguments := takeArguments(ctx, request)
	if tool.Effect == tools.Reads { // It only waits.
		return tool.Call(ctx, conn, arguments), last
	}
	var waiting api.Waiting
	_ = json.Unmarshal(arguments, &waiting) // What is of another type counts as left out.
	if err := (service.Limits{WaitS: waiting.WaitS, MaxChars: waiting.MaxChars}).Check(); err != nil {
		return tools.Render(nil, err), last
	}
	return tools.Render(s.Waits.ForReply(ctx, conn, j, waiting)), last
}

// askUser returns the result that has the client show a form, and repeat the call.
func askUser(waiting *api.Turn, last round) *sdk.CallToolResult {
	next := round{jobID: waiting.JobID, inputID: waiting.Input.ID, number: last.number + 1}
	return &sdk.CallToolResult{InputRequests: formFor(waiting.Agent, waiting.Input), RequestState: next.String()}
}

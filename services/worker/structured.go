package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/schema"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// ask runs the turn. If its answer has to meet a schema and does not, the agent gets one more try.
func (t *turn) ask(ctx context.Context, request agent.Turn, record *recorder) (agent.Result, error) {
	cli := t.resident.cli
	text := t.claim.Job.Request.Schema
	if text == "" {
		return cli.Run(ctx, request)
	}
	wanted, err := schema.Compile(text)
	if err != nil {
		return agent.Result{}, job.Errorf(job.SchemaMismatch, "output_schema: %v", err)
	}
	if wanted.Strict {
		request.Schema = json.RawMessage(text)
	}
	request.Prompt = slices.Concat(request.Prompt, job.TextPrompt("\n\nYour final answer must be JSON alone, with nothing before or after it, and meet this JSON Schema:\n"+text))
	var first agent.Result
	for retried := false; ; retried = true {
		result, err := cli.Run(ctx, request)
		result = withFirstTry(result, first)
		if err != nil {
			return result, err
		}
		first = result
		result.Answer, err = wanted.Check(ctx, cmp.Or(result.Answer, record.endMessage()))
		switch {
		case err == nil:
			return result, nil
		case ctx.Err() != nil:
			return result, context.Cause(ctx)
		case errors.Is(err, schema.ErrTooCostly):
			return result, job.Errorf(job.SchemaMismatch, "output_schema: %v. Use a schema with fewer branches", err)
		case retried:
			return result, job.Errorf(job.SchemaMismatch, "after a second try, the answer still does not meet output_schema: %v", err)
		}
		request.Prompt = job.TextPrompt(fmt.Sprintf("That answer does not meet the schema: %v\nDo no more work. Give the corrected JSON, and nothing else.", err))
		request.Emit(job.Event{Kind: job.EventRetry, Code: job.SchemaMismatch, Text: "the answer does not meet the schema"})
	}
}

// withFirstTry adds to the result of a second try what the first has done.
func withFirstTry(second, first agent.Result) agent.Result {
	second.HiddenTools = second.HiddenTools || first.HiddenTools
	second.Restart = second.Restart || first.Restart
	if first.Answer != "" { // else its notes say that there is no answer
		for _, note := range first.Notes {
			second.Note(note)
		}
	}
	return second
}

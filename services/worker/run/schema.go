package run

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/schema"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// runFunc is agent.Session.Run.
type runFunc func(context.Context, agent.Turn) (agent.Result, error)

// ask runs a turn. If schemaText is set and the answer does not meet that JSON Schema, the agent gets one more try.
// lastMessage returns the answer from the events, for a CLI whose result has none.
func ask(ctx context.Context, run runFunc, turn agent.Turn, schemaText string, lastMessage func() string) (agent.Result, error) {
	if schemaText == "" {
		return run(ctx, turn)
	}
	wanted, err := schema.Compile(schemaText)
	if err != nil {
		return agent.Result{}, job.Errorf(job.SchemaMismatch, "output_schema: %v", err)
	}
	if wanted.Strict {
		turn.Schema = json.RawMessage(schemaText)
	}
	check := func(answer string) (string, error) { return wanted.Check(ctx, cmp.Or(answer, lastMessage())) }

	turn.Prompt = withParagraph(turn.Prompt,
		"Your final answer must be JSON alone, with nothing before or after it, and meet this JSON Schema:\n"+schemaText)
	first, err := run(ctx, turn)
	if err != nil {
		return first, err
	}
	checked, mismatch := check(first.Answer)
	if mismatch == nil || ctx.Err() != nil || errors.Is(mismatch, schema.ErrTooCostly) {
		first.Answer = checked
		return first, finalCheckError(ctx, mismatch)
	}

	turn.Prompt = job.TextPrompt(fmt.Sprintf(
		"That answer does not meet the schema: %v\nDo no more work. Give the corrected JSON, and nothing else.", mismatch))
	turn.Emit(job.Event{Kind: job.EventRetry, Code: job.SchemaMismatch, Text: "the answer does not meet the schema"})
	second, err := run(ctx, turn)
	second.Include(first)
	if err != nil {
		return second, err
	}
	second.Answer, mismatch = check(second.Answer)
	return second, finalCheckError(ctx, mismatch)
}

// finalCheckError returns the job's error for the outcome of a check after which the agent gets no further try.
func finalCheckError(ctx context.Context, mismatch error) error {
	switch {
	case mismatch == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(mismatch, schema.ErrTooCostly):
		return job.Errorf(job.SchemaMismatch, "output_schema: %v. Use a schema with fewer branches", mismatch)
	}
	return job.Errorf(job.SchemaMismatch, "after a second try, the answer still does not meet output_schema: %v", mismatch)
}

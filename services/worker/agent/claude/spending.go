package claude

import (
	"context"
	"slices"

	"github.com/agentshim/agentshim/pkg/job"
)

// The CLI tells the cost by itself only at a turn's end, and its own limit on cost holds for a whole process.
// So a turn with a limit asks after each response.

func (t *turn) askForCost(ctx context.Context) error {
	if !t.request.WantsCost {
		return nil
	}
	id, err := t.conn.request(ctx, controlRequest{Subtype: "get_usage", SkipBehaviors: true})
	t.costRequests = append(t.costRequests, id)
	return err
}

// followSpending is called after each message has been handled.
func (t *turn) followSpending(ctx context.Context, m *message) error {
	endsResponse := m.Type == "stream_event" && m.Event.Type == "message_stop"
	isSubagents := m.Subagent != mainAgent && (m.Type == "assistant" || m.Type == "user")
	switch {
	case t.request.WantsUsage && (endsResponse || isSubagents):
		t.emitUsage()
		return t.askForCost(ctx)
	case m.Type == "control_response" && slices.Contains(t.costRequests, m.Response.RequestID):
		t.costRequests = slices.DeleteFunc(t.costRequests, func(id string) bool { return id == m.Response.RequestID })
		return t.onCost(m.Response.Usage.Session.CostUSD)
	}
	return nil
}

func (t *turn) onCost(total *float64) error {
	if total == nil {
		t.evidence.result.Restart = true // It is in the middle of the turn.
		return job.Errorf(job.BudgetExceeded, "this Claude Code does not tell a turn's cost so far: give it prices in the agents file")
	}
	if t.costAtStart == nil {
		t.costAtStart = total
	}
	t.meter.costSoFar = *total - *t.costAtStart
	t.emitUsage()
	return nil
}

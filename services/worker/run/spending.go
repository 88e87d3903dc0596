package run

import (
	"cmp"
	"context"
	"sync"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/keyproxy"
	"github.com/agentshim/agentshim/services/worker/launcher"
)

// price returns the operator's price for the job's model, or nil.
func (e env) price() *config.Price {
	return e.key.Launcher.Settings.Price(e.key.Launcher.Agent.Name, e.model())
}

// checkCostIsKnown refuses a job with a limit in dollars that could not be kept.
func checkCostIsKnown(e env, cli *launcher.CLI) error {
	about := e.key.Launcher.Agent
	switch {
	case !e.job.Record.HasCostLimit():
		return nil
	case e.price() == nil && !about.ReportsCost:
		return job.Errorf(job.BudgetExceeded, "a limit in dollars applies, and %s tells no cost: have the operator add %q to its prices "+
			"in the agents file", about.Name, cmp.Or(e.model(), "default"))
	case !cli.IsProxied() && !about.ReportsUsage:
		return job.Errorf(job.BudgetExceeded, "a limit in dollars applies, and %s tells its usage only when its turn is over: "+
			"give it an API key, so that agentshim can count", about.Name)
	}
	return nil
}

// spending stops one CLI's work when the turn or its caller has reached a limit in dollars. It does so only when the agent
// is about to go on, so an answer that passes the limit is not thrown away. It is safe for concurrent use.
type spending struct {
	job   *Job
	cli   *launcher.CLI
	price *config.Price
	stop  func(cause error)
	// earlier is what the turn had cost before this CLI.
	earlier float64

	mu sync.Mutex
	// reported is what the CLI's events add up to.
	reported job.Usage
	// goesOn says that the agent has called a tool since it last spoke.
	goesOn bool
	// checked is the cost at the last check that passed.
	checked float64
}

func newSpending(in invocation, cli *launcher.CLI) *spending {
	j := in.env.job
	earlier := max(in.recorder.Usage().CostUSD, j.Record.SpentUSD)
	return &spending{job: j, cli: cli, price: in.env.price(), stop: in.stop, earlier: earlier}
}

// observe is given each event. Without the key proxy, these are all that shows the turn going on.
func (s *spending) observe(ctx context.Context, event job.Event) {
	if !s.job.Record.HasCostLimit() {
		return
	}
	s.mu.Lock()
	s.reported.Add(event.Usage)
	if event.Kind == job.EventText || event.Kind == job.EventToolCall {
		s.goesOn = event.Kind == job.EventToolCall && event.Tool != job.VerifyTool
	}
	goesOn := s.goesOn
	s.mu.Unlock()
	if goesOn {
		_ = s.check(ctx) // It has stopped the turn.
	}
}

// check stops the turn if it may cost no more, and returns why.
func (s *spending) check(ctx context.Context) error {
	record := s.job.Record
	if !record.HasCostLimit() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	cost := s.cost()
	if cost == s.checked {
		return nil
	}
	refusal, err := s.job.Claim.Spend(ctx, cost)
	if limit := record.Request.MaxCostUSD; limit > 0 && cost >= limit {
		refusal = job.Errorf(job.BudgetExceeded, "the turn has cost $%.4f, and max_cost_usd is %g; its work is kept", cost, limit)
	}
	if refusal == nil && ctx.Err() != nil {
		return context.Cause(ctx) // Only the request has ended.
	}
	refusal = cmp.Or(refusal, job.AsError(err, job.WorkerLost))
	if refusal != nil {
		s.stop(refusal)
		return refusal
	}
	s.checked = cost
	return nil
}

func (s *spending) cost() float64 {
	if s.price == nil {
		return s.earlier + s.reported.CostUSD
	}
	used := s.reported
	used.Add(s.cli.ProxiedUsage().Excess(used))
	return s.earlier + s.price.Of(used)
}

// spendingGate checks the limits before each request to the model, and before each tool call.
type spendingGate struct {
	keyproxy.Gate
	spending *spending
}

func (g spendingGate) Admit(ctx context.Context) error {
	_ = g.spending.check(ctx) // The gate admits nothing of a turn that has been stopped.
	return g.Gate.Admit(ctx)
}

// limitedCLI checks the limits before each prompt, of which a turn may have several.
type limitedCLI struct {
	*launcher.CLI
	spending *spending
}

func (c limitedCLI) Run(ctx context.Context, turn agent.Turn) (agent.Result, error) {
	if err := c.spending.check(ctx); err != nil {
		return agent.Result{}, err
	}
	return c.CLI.Run(ctx, turn)
}

package shell

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// Weigh returns the least permission that allows a call of a CLI's own tool, or "" if it touches the service's secrets.
// It also returns the call's text, with the links that its paths lead through.
func Weigh(ctx context.Context, o Options, call agent.Call) (_ job.Permission, text string, _ error) {
	if len(call.Reads)+len(call.Writes) == 0 {
		return job.Full, call.Text, nil
	}
	o.Permission = job.Edit
	p, err := newPolicy(ctx, o)
	if err != nil {
		return "", "", err
	}
	needs := job.Edit
	links := ""
	for i, path := range slices.Concat(call.Writes, call.Reads) {
		named := o.absolute(path)
		target := config.RealPath(named)
		isWrite := i < len(call.Writes)
		holdsSecret := slices.ContainsFunc(o.secrets(), func(secret string) bool { return config.Contains(target, secret) })
		switch {
		case p.isSecret(target) || holdsSecret:
			return "", "", nil
		case isWrite && !p.mayWrite(target), !isWrite && !p.mayRead(target):
			needs = job.Full
		}
		if link := fmt.Sprintf("%q leads to %q.\n", named, target); target != named && !strings.Contains(links, link) {
			links += link
		}
	}
	return needs, links + call.Text, nil
}

// Withdraw takes back what the running turn would tell its caller of a refused call, since the caller has allowed that.
func (s *Shell) Withdraw(call agent.Call) {
	t := s.latest()
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for action, paths := range map[sandbox.Action][]string{sandbox.Read: call.Reads, sandbox.Write: call.Writes} {
		for _, path := range paths {
			refusal := sandbox.Refusal{Action: action, Subject: config.RealPath(s.options.absolute(path))}
			advice := refusal.Advice(s.options.Permission, s.options.home())
			t.advice = slices.DeleteFunc(t.advice, func(given string) bool { return given == advice })
		}
	}
}

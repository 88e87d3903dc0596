// Package doctor checks a set-up, and says how to mend what is wrong.
package doctor

import (
	"context"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/redact"
)

// Finding is the outcome of one check.
type Finding struct {
	Subject string
	// Found describes what is there. It is not shown if there is a problem.
	Found string
	// Problem is set if the check has failed. Like each warning, it says what to do.
	Problem  string
	Warnings []string
}

// ExamineAgent checks an agent's CLI as a worker does when it starts.
type ExamineAgent func(ctx context.Context, settings *config.Settings, agent string) (bus.Readiness, error)

// Examine checks the gateway if SHIM_URL is set, and otherwise this machine. It then takes the trials' turns.
// The findings hold none of the settings' secrets.
func Examine(ctx context.Context, settings *config.Settings, gateway *client.Client, examineAgent ExamineAgent, trials Trials) []Finding {
	var findings []Finding
	if settings.URL != "" {
		findings = checkGateway(ctx, gateway)
	} else {
		findings = checkMachine(ctx, settings, examineAgent)
	}
	findings = append(findings, checkPath())
	findings = trials.run(ctx, gateway, findings)
	secrets := redact.Secrets(settings.Secrets())
	for i, finding := range findings {
		findings[i] = finding.masked(secrets)
	}
	return findings
}

// newFinding reports err if there is one, and otherwise what was found.
func newFinding(subject, found string, err error) Finding {
	if err != nil {
		return Finding{Subject: subject, Problem: err.Error()}
	}
	return Finding{Subject: subject, Found: found}
}

// notReady reports an agent that cannot be used, without failing the examination.
func notReady(agent, problem string) Finding {
	return Finding{Subject: agent, Found: "not ready", Warnings: []string{problem}}
}

// trialHint ends the finding of a ready agent, which has credentials that may still be wrong.
func trialHint(agent string) string { return "; --ask " + agent + " tries a turn" }

func (f Finding) masked(secrets redact.Secrets) Finding {
	masked := Finding{Subject: f.Subject, Found: secrets.String(f.Found), Problem: secrets.String(f.Problem)}
	for _, warning := range f.Warnings {
		masked.Warnings = append(masked.Warnings, secrets.String(warning))
	}
	return masked
}

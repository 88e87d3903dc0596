package audit

import (
	"context"
	"log/slog"
	"time"

	"github.com/agentshim/agentshim/pkg/job"
)

// RefusedToken describes a token or a sign-in that was refused. It has no field for the token, or for what an unverified one claims.
type RefusedToken struct {
	// Cause is one of a few fixed texts.
	Cause string
	// Remote is the address that the connection came from.
	Remote string
	// CallerID and CallerName are set if the identity provider has vouched for the person.
	CallerID   string
	CallerName string
	// Skipped counts the refusals with this cause that have had no line since the last one.
	Skipped int
}

type refusedTokenLine struct {
	Time     string `json:"ts"`
	Type     string `json:"type"`
	Cause    string `json:"cause"`
	Remote   string `json:"remote_addr,omitempty"`
	Caller   string `json:"caller,omitempty"`
	CallerID string `json:"caller_id,omitempty"`
	Skipped  int    `json:"skipped,omitempty"`
}

// RecordRefusedToken writes the line for a refusal. Anyone can cause one, so its caller must limit how often it is called.
func (l *Log) RecordRefusedToken(ctx context.Context, refused RefusedToken) {
	settings, _ := l.Profiles.Get("") // the process's own, since a stranger has no profile
	entry := refusedTokenLine{
		Time:     job.Timestamp(time.Now()),
		Type:     "refused_token",
		Cause:    refused.Cause,
		Remote:   refused.Remote,
		Caller:   cutName(refused.CallerName),
		CallerID: cutName(refused.CallerID),
		Skipped:  refused.Skipped,
	}
	if err := l.write(settings, entry); err != nil {
		slog.WarnContext(ctx, "the audit log is incomplete", "cause", refused.Cause, "error", err)
	}
}

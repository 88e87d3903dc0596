package events

import (
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/redact"
)

// masker masks the secrets in a stream of events, also a secret that is split over several.
type masker struct {
	secrets redact.Secrets
	// held is the end of a text, kept back until it is clear that no secret starts there.
	held job.Event
}

// mask passes the masked event to emit, after any held text that the event has ended.
func (m *masker) mask(event job.Event, emit func(job.Event)) {
	// Usage may be reported in the middle of a text, and so in the middle of a secret.
	if event.Kind != m.held.Kind && event.Kind != job.EventUsage {
		m.flush(emit)
	}
	if isStreamed(event) {
		m.held.Kind = event.Kind
		event.Text, m.held.Text = m.secrets.Split(m.held.Text + event.Text)
	} else {
		event.Text = m.secrets.String(event.Text)
		event.Output = maskedEnd(m.secrets, event.Output)
	}
	emit(event)
}

// flush passes the held text to emit.
func (m *masker) flush(emit func(job.Event)) {
	if m.held.Text != "" {
		emit(m.held)
	}
	m.held = job.Event{}
}

// maxOutputBytes is what an event keeps of a command's output. maskedBytes is more by the longest secret, such as an RSA key.
const (
	maxOutputBytes = 2000
	maskedBytes    = 16 << 10
)

// maskedEnd masks before it cuts, since the rest of a secret would no longer be found. Its result keeps none of output in memory.
func maskedEnd(secrets redact.Secrets, output string) string {
	return strings.Clone(job.LastBytes(secrets.String(job.LastBytes(output, maskedBytes)), maxOutputBytes))
}

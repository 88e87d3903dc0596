package events

import (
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

package forgetest

import (
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/agentshim/agentshim/pkg/forge"
)

// Mock stands in for GitHub or GitLab. Its repository is a real one, so heads and conflicts are real too.
type Mock struct {
	repository
	t        testing.TB
	url      string
	settings map[string]string
	// account is the product's.
	account Person

	// mu guards the rest. An API request holds it from start to end.
	mu sync.Mutex
	// tokens has the time at which each expires.
	tokens map[string]time.Time
	pulls  []*pull
	checks []check
	lastID int64
	faults faults
}

var _ Forge = (*Mock)(nil)

// Settings implements Forge.
func (m *Mock) Settings() map[string]string { return maps.Clone(m.settings) }

// RepoURL implements Forge.
func (m *Mock) RepoURL() string { return m.url + "/" + project + ".git" }

// PullRequests implements Forge.
func (m *Mock) PullRequests() []forge.PullRequest {
	m.mu.Lock()
	defer m.mu.Unlock()
	var all []forge.PullRequest
	for _, p := range m.pulls {
		m.followBranch(p)
		described := p.PullRequest
		described.MayConflict = m.conflicts(m.Head(p.Base), p.Head)
		all = append(all, described)
	}
	return all
}

// Comment implements Forge.
func (m *Mock) Comment(number int64, as Person, body string) {
	m.t.Helper()
	m.withPull(number, func(p *pull) { m.addNote(p, note{author: as, body: body}) })
}

// Review implements Forge.
func (m *Mock) Review(number int64, path string, line int64, body string) {
	m.t.Helper()
	m.withPull(number, func(p *pull) { m.addNote(p, note{author: Maintainer, body: body, path: path, line: line}) })
}

// Replies implements Forge.
func (m *Mock) Replies(number int64) []string {
	m.t.Helper()
	var replies []string
	m.withPull(number, func(p *pull) {
		for _, n := range p.notes {
			if n.author == m.account && !n.isSystem {
				replies = append(replies, n.body)
			}
		}
	})
	return replies
}

// FailCheck implements Forge.
func (m *Mock) FailCheck(number int64, name, log string) {
	m.t.Helper()
	m.withPull(number, func(p *pull) { m.addCheck(p, name, log) })
}

// Close implements Forge.
func (m *Mock) Close(number int64) {
	m.t.Helper()
	m.withPull(number, func(p *pull) { p.IsOpen = false })
}

func (m *Mock) withPull(number int64, use func(*pull)) {
	m.t.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.pull(number)
	if p == nil {
		m.t.Fatalf("there is no pull request %d", number)
	}
	use(p)
}

package forgetest

import (
	"fmt"
	"slices"

	"github.com/agentshim/agentshim/pkg/forge"
)

// This file has what both mocks remember. Its methods expect that the caller holds the lock.

var accountIDs = map[Person]int64{Maintainer: 1, Stranger: 2, product: 3, appAccount: 4}

type pull struct {
	forge.PullRequest
	notes []note
	// lastCheck is the newest, which may be that of an earlier head.
	lastCheck *check
	// triedMerge names the two commits that the forge has last tried to merge.
	triedMerge string
}

type note struct {
	id     int64
	author Person
	body   string
	// path and line are set for a comment on a line.
	path string
	line int64
	// isSystem marks the record of an event. GitLab lists those among the comments, under a person's name.
	isSystem bool
}

// check is a failed job of CI. Those of one commit share a pipeline.
type check struct {
	id       int64
	pipeline int64
	commit   string
	name     string
	log      string
	// isReplaced is set once a job of the same name has run for the commit.
	isReplaced bool
}

func (m *Mock) newID() int64 {
	m.lastID++
	return m.lastID
}

// pull returns nil if there is none with that number.
func (m *Mock) pull(number int64) *pull {
	if number < 1 || number > int64(len(m.pulls)) {
		return nil
	}
	p := m.pulls[number-1]
	m.followBranch(p)
	return p
}

// followBranch notices pushes. A closed pull request keeps its last head.
func (m *Mock) followBranch(p *pull) {
	if !p.IsOpen {
		return
	}
	head := m.Head(p.Branch)
	if head == "" {
		p.IsOpen = false // Deleting its branch closes a pull request.
		return
	}
	if head != p.Head {
		p.Head = head
		m.addNote(p, note{author: Maintainer, body: "added 1 commit", isSystem: true})
	}
}

// addPull takes the part of its page's address that lies between the project and the number.
func (m *Mock) addPull(wanted forge.PullRequest, pages string) *pull {
	p := &pull{PullRequest: wanted}
	p.Number = int64(len(m.pulls) + 1)
	p.URL = fmt.Sprintf("%s/%s/%s/%d", m.url, project, pages, p.Number)
	p.IsOpen = true
	p.Head = m.Head(p.Branch)
	m.pulls = append(m.pulls, p)
	return p
}

// listPulls returns the newest first. An empty branch stands for any.
func (m *Mock) listPulls(branch string, onlyOpen bool) []*pull {
	var found []*pull
	for _, p := range slices.Backward(m.pulls) {
		if branch != "" && p.Branch != branch {
			continue
		}
		m.followBranch(p)
		if p.IsOpen || !onlyOpen {
			found = append(found, p)
		}
	}
	return found
}

// duplicateOf returns the open pull request between the same branches, or nil.
func (m *Mock) duplicateOf(wanted forge.PullRequest) *pull {
	for _, p := range m.listPulls(wanted.Branch, true) {
		if p.Base == wanted.Base {
			return p
		}
	}
	return nil
}

// tryMerge does not know at the first look after a push. Both forges work it out in the background, once somebody has asked.
func (m *Mock) tryMerge(p *pull) (conflicts, isKnown bool) {
	base := m.Head(p.Base)
	if p.triedMerge != base+p.Head {
		p.triedMerge = base + p.Head
		return false, false
	}
	return m.conflicts(base, p.Head), true
}

func (m *Mock) addNote(p *pull, n note) note {
	n.id = m.newID()
	p.notes = append(p.notes, n)
	return n
}

func (m *Mock) addCheck(p *pull, name, log string) {
	added := check{id: m.newID(), pipeline: m.newID(), commit: p.Head, name: name, log: log}
	for i, earlier := range m.checks {
		if earlier.commit != added.commit {
			continue
		}
		added.pipeline = earlier.pipeline
		if earlier.name == name {
			m.checks[i].isReplaced = true
		}
	}
	m.checks = append(m.checks, added)
	p.lastCheck = &added
}

// latestChecks leaves out those that have run again, as both forges' lists do by default.
func (m *Mock) latestChecks(matches func(check) bool) []check {
	return slices.DeleteFunc(slices.Clone(m.checks), func(c check) bool { return c.isReplaced || !matches(c) })
}

func (m *Mock) logOf(id int64) (log string, exists bool) {
	for _, c := range m.checks {
		if c.id == id {
			return c.log, true
		}
	}
	return "", false
}

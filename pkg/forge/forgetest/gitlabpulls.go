package forgetest

import (
	"fmt"
	"net/http"
	"regexp"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/forge"
)

const (
	gitLabTitleChars       = 255
	gitLabDescriptionChars = 1 << 20
)

var gitLabDraftPrefix = regexp.MustCompile(`^(?i:draft:|\[draft\]|\(draft\))\s*`)

// mergeRequestFields are those that a client may set. There is none for a draft, which is known by its title.
type mergeRequestFields struct {
	Branch      string `json:"source_branch"`
	Base        string `json:"target_branch"`
	Title       string `json:"title"`
	Description string `json:"description"`
}

func (f mergeRequestFields) applyTo(p *pull) {
	p.Base = f.Base
	p.Title = gitLabDraftPrefix.ReplaceAllString(f.Title, "")
	p.Draft = gitLabDraftPrefix.MatchString(f.Title)
	p.Body = obeyQuickActions(p, f.Description)
}

func gitLabTitle(p *pull) string {
	if p.Draft {
		return "Draft: " + p.Title
	}
	return p.Title
}

// describeMergeRequest gives the short form of lists, which has no pipeline.
func describeMergeRequest(p *pull) object {
	state := "closed"
	if p.IsOpen {
		state = "opened"
	}
	return object{
		"id":                p.Number + 500,
		"iid":               p.Number,
		"web_url":           p.URL,
		"state":             state,
		"title":             gitLabTitle(p),
		"description":       p.Body,
		"draft":             p.Draft,
		"sha":               p.Head,
		"source_branch":     p.Branch,
		"target_branch":     p.Base,
		"source_project_id": 1,
		"target_project_id": 1,
		"has_conflicts":     false,
	}
}

func (g gitLab) list(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	answerGitLabPage(w, r, g.listPulls(query.Get("source_branch"), query.Get("state") == "opened"), describeMergeRequest)
}

func (g gitLab) get(w http.ResponseWriter, _ *http.Request, p *pull) {
	described := describeMergeRequest(p)
	described["has_conflicts"] = true // That is also GitLab's word for a missing branch.
	if p.Head != "" && g.Head(p.Base) != "" {
		described["has_conflicts"], _ = g.tryMerge(p)
	}
	described["head_pipeline"] = nil
	// After a push, this stays the earlier head's until a new pipeline has begun.
	if last := p.lastCheck; last != nil {
		described["head_pipeline"] = object{"id": last.pipeline, "sha": last.commit, "ref": p.Branch, "status": "failed"}
	}
	answer(w, http.StatusOK, described)
}

func (g gitLab) create(w http.ResponseWriter, r *http.Request) {
	var fields mergeRequestFields
	if !decode(w, r, &fields) || !acceptedByGitLab(w, fields) {
		return
	}
	wanted := forge.PullRequest{Branch: fields.Branch, Base: fields.Base}
	if other := g.duplicateOf(wanted); other != nil {
		message := fmt.Sprint("Another open merge request already exists for this source branch: !", other.Number)
		refuse(w, http.StatusConflict, []string{message})
		return
	}
	p := g.addPull(wanted, "-/merge_requests")
	fields.applyTo(p)
	answer(w, http.StatusCreated, describeMergeRequest(p))
}

func (g gitLab) update(w http.ResponseWriter, r *http.Request, p *pull) {
	fields := mergeRequestFields{Branch: p.Branch, Base: p.Base, Title: gitLabTitle(p), Description: p.Body}
	if !decode(w, r, &fields) || !acceptedByGitLab(w, fields) {
		return
	}
	before := p.PullRequest
	fields.applyTo(p)
	if p.PullRequest != before {
		g.addNote(p, note{author: g.account, body: "changed this merge request", isSystem: true})
	}
	answer(w, http.StatusOK, describeMergeRequest(p))
}

// acceptedByGitLab answers the request itself if it is not. By default, GitLab does not ask whether the branches exist.
func acceptedByGitLab(w http.ResponseWriter, fields mergeRequestFields) bool {
	if fields.Title == "" || utf8.RuneCountInString(fields.Title) > gitLabTitleChars {
		refuse(w, http.StatusBadRequest, object{"title": []string{"is blank or too long"}})
		return false
	}
	if utf8.RuneCountInString(fields.Description) > gitLabDescriptionChars {
		refuse(w, http.StatusBadRequest, object{"description": []string{"is too long"}})
		return false
	}
	return true
}

func (g gitLab) branch(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	head := g.Head(name)
	if head == "" {
		refuse(w, http.StatusNotFound, "404 Branch Not Found")
		return
	}
	answer(w, http.StatusOK, object{"name": name, "commit": object{"id": head}})
}

package forgetest

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agentshim/agentshim/pkg/forge"
)

const (
	gitHubTitleChars = 256
	gitHubBodyChars  = 65536
)

var draftMutation = regexp.MustCompile(`^mutation\b.*\b(convertPullRequestToDraft|markPullRequestReadyForReview)\(input: \{pullRequestId:`)

func nodeID(p *pull) string { return fmt.Sprint("PR_kwDO", p.Number) }

// describeGitHubPull gives the short form of lists, which does not say whether it can be merged.
func describeGitHubPull(p *pull) object {
	state := "closed"
	if p.IsOpen {
		state = "open"
	}
	repo := object{"id": 1, "full_name": project}
	return object{
		"number":   p.Number,
		"node_id":  nodeID(p),
		"html_url": p.URL,
		"state":    state,
		"title":    p.Title,
		"body":     p.Body,
		"draft":    p.Draft,
		"head":     object{"ref": p.Branch, "sha": p.Head, "repo": repo},
		"base":     object{"ref": p.Base, "repo": repo},
	}
}

func (g gitHub) list(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	_, branch, _ := strings.Cut(query.Get("head"), ":") // GitHub ignores a head that names no owner.
	onlyOpen := cmp.Or(query.Get("state"), "open") == "open"
	page, _ := pageOf(w, r, g.listPulls(branch, onlyOpen), describeGitHubPull)
	answer(w, http.StatusOK, page)
}

func (g gitHub) get(w http.ResponseWriter, _ *http.Request, p *pull) {
	described := describeGitHubPull(p)
	described["mergeable"] = nil
	if conflicts, isKnown := g.tryMerge(p); isKnown {
		described["mergeable"] = !conflicts
	}
	answer(w, http.StatusOK, described)
}

func (g gitHub) create(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Head, Base, Title, Body string
		Draft                   bool
	}
	if !decode(w, r, &request) {
		return
	}
	branch := strings.TrimPrefix(request.Head, "team:")
	wanted := forge.PullRequest{Branch: branch, Base: request.Base, Title: request.Title, Body: request.Body, Draft: request.Draft}
	if problem := g.problemWithNew(wanted); problem != nil {
		refuseAsInvalid(w, problem)
		return
	}
	answer(w, http.StatusCreated, describeGitHubPull(g.addPull(wanted, "pull")))
}

// update takes no "draft", since only GraphQL changes that.
func (g gitHub) update(w http.ResponseWriter, r *http.Request, p *pull) {
	request := struct{ Base, Title, Body string }{Base: p.Base, Title: p.Title, Body: p.Body}
	if !decode(w, r, &request) {
		return
	}
	changed := p.PullRequest
	changed.Base = request.Base
	changed.Title = request.Title
	changed.Body = request.Body
	if problem := g.problemWith(changed); problem != nil {
		refuseAsInvalid(w, problem)
		return
	}
	p.PullRequest = changed
	answer(w, http.StatusOK, describeGitHubPull(p))
}

func (g gitHub) problemWithNew(wanted forge.PullRequest) object {
	head := g.Head(wanted.Branch)
	switch {
	case head == "":
		return object{"field": "head", "code": "invalid"}
	case g.duplicateOf(wanted) != nil:
		return object{"code": "custom", "message": fmt.Sprintf("A pull request already exists for team:%s.", wanted.Branch)}
	case g.contains(wanted.Base, head):
		return object{"code": "custom", "message": fmt.Sprintf("No commits between %s and %s", wanted.Base, wanted.Branch)}
	}
	return g.problemWith(wanted)
}

func (g gitHub) problemWith(wanted forge.PullRequest) object {
	if g.Head(wanted.Base) == "" {
		return object{"field": "base", "code": "invalid"}
	}
	if problem := gitHubTextProblem("title", wanted.Title, gitHubTitleChars); problem != nil || wanted.Body == "" {
		return problem
	}
	return gitHubTextProblem("body", wanted.Body, gitHubBodyChars)
}

func gitHubTextProblem(field, text string, maxChars int) object {
	switch {
	case text == "":
		return object{"field": field, "code": "missing_field"}
	case utf8.RuneCountInString(text) > maxChars:
		message := fmt.Sprintf("%s is too long (maximum is %d characters)", field, maxChars)
		return object{"field": field, "code": "custom", "message": message}
	}
	return nil
}

func refuseAsInvalid(w http.ResponseWriter, problem object) {
	answer(w, http.StatusUnprocessableEntity, object{"message": "Validation Failed", "errors": []object{problem}})
}

// graphQL knows the two mutations for drafts. Its errors have the status 200.
func (g gitHub) graphQL(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Query     string
		Variables struct{ ID string }
	}
	if !decode(w, r, &request) {
		return
	}
	mutation := draftMutation.FindStringSubmatch(request.Query)
	index := slices.IndexFunc(g.pulls, func(p *pull) bool { return nodeID(p) == request.Variables.ID })
	switch {
	case mutation == nil:
		answer(w, http.StatusOK, object{"errors": []object{{"message": "The mock does not know this query"}}})
	case index < 0:
		answer(w, http.StatusOK, object{"errors": []object{{"type": "NOT_FOUND", "message": "Could not resolve to a node"}}})
	default:
		g.pulls[index].Draft = mutation[1] == "convertPullRequestToDraft"
		answer(w, http.StatusOK, object{"data": object{mutation[1]: object{"clientMutationId": nil}}})
	}
}

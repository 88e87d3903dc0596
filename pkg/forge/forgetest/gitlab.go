package forgetest

import (
	"cmp"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

type gitLab struct{ *Mock }

const gitLabProject = "/api/v4/projects/team%2Fapp"

// gitLabAccess makes the maintainer a Maintainer, the product a Developer, and the stranger a Reporter, who may read and comment.
var gitLabAccess = map[Person]int{Maintainer: 40, product: 30, Stranger: 20}

// GitLab starts a mock that the product reaches with an access token.
func GitLab(t testing.TB) *Mock {
	t.Helper()
	m, routes := startMock(t, "gitlab", product)
	m.givePersonalToken("glpat-")
	g := gitLab{m}
	routes.Handle("/api/", m.withFaults(g.withToken(g.routes()), gitLabRateLimit))
	return m
}

func (g gitLab) routes() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("/", notFound)
	routes.HandleFunc("GET "+gitLabProject+"/merge_requests", g.list)
	routes.HandleFunc("POST "+gitLabProject+"/merge_requests", g.create)
	routes.HandleFunc("GET "+gitLabProject+"/merge_requests/{number}", g.onPull(g.get))
	routes.HandleFunc("PUT "+gitLabProject+"/merge_requests/{number}", g.onPull(g.update))
	routes.HandleFunc("GET "+gitLabProject+"/merge_requests/{number}/notes", g.onPull(listGitLabNotes))
	routes.HandleFunc("POST "+gitLabProject+"/merge_requests/{number}/notes", g.onPull(g.comment))
	routes.HandleFunc("GET "+gitLabProject+"/members/all/{id}", gitLabMember)
	routes.HandleFunc("GET "+gitLabProject+"/repository/branches/{name}", g.branch)
	routes.HandleFunc("GET "+gitLabProject+"/repository/commits/{commit}/statuses", g.listStatuses)
	routes.HandleFunc("GET "+gitLabProject+"/pipelines/{id}/jobs", g.listJobs)
	routes.HandleFunc("GET "+gitLabProject+"/jobs/{id}/trace", g.trace)
	return routes
}

func (g gitLab) withToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch token := cmp.Or(r.Header.Get("Private-Token"), credentialOf(r)); {
		case token == "":
			refuse(w, http.StatusNotFound, "404 Project Not Found")
		case g.tokens[token].IsZero():
			refuse(w, http.StatusUnauthorized, "401 Unauthorized")
		case !g.isValid(token):
			answer(w, http.StatusUnauthorized, object{"error": "invalid_token", "error_description": "Token is expired."})
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// gitLabRateLimit answers in plain text, since the throttle sits in front of the API.
func gitLabRateLimit(w http.ResponseWriter, _ *http.Request, until time.Time) {
	w.Header().Set("Ratelimit-Remaining", "0")
	w.Header().Set("Ratelimit-Reset", strconv.FormatInt(until.Unix()+1, 10))
	w.Header().Set("Retry-After", strconv.Itoa(int(time.Until(until).Seconds())+1))
	http.Error(w, "Retry later", http.StatusTooManyRequests)
}

// answerGitLabPage leaves out X-Total, as GitLab may.
func answerGitLabPage[T any](w http.ResponseWriter, r *http.Request, items []T, describe func(T) object) {
	page, next := pageOf(w, r, items, describe)
	w.Header().Set("X-Page", cmp.Or(r.URL.Query().Get("page"), "1"))
	w.Header().Set("X-Per-Page", strconv.Itoa(pageLimit))
	w.Header().Set("X-Next-Page", next)
	answer(w, http.StatusOK, page)
}

func gitLabMember(w http.ResponseWriter, r *http.Request) {
	for person, level := range gitLabAccess {
		if accountIDs[person] == numberIn(r, "id") {
			answer(w, http.StatusOK, object{"id": accountIDs[person], "username": person, "state": "active", "access_level": level})
			return
		}
	}
	notFound(w, r)
}

func describeGitLabNote(n note) object {
	author := object{"id": accountIDs[n.author], "username": n.author}
	described := object{"id": n.id, "type": nil, "body": n.body, "author": author, "system": n.isSystem, "internal": false}
	if n.path != "" {
		described["type"] = "DiffNote"
		described["position"] = object{"position_type": "text", "old_path": n.path, "old_line": nil, "new_path": n.path, "new_line": n.line}
	}
	return described
}

func listGitLabNotes(w http.ResponseWriter, r *http.Request, p *pull) {
	notes := slices.Clone(p.notes)
	if r.URL.Query().Get("sort") != "asc" {
		slices.Reverse(notes)
	}
	answerGitLabPage(w, r, notes, describeGitLabNote)
}

func (g gitLab) comment(w http.ResponseWriter, r *http.Request, p *pull) {
	var request struct{ Body string }
	if !decode(w, r, &request) {
		return
	}
	if request.Body == "" {
		answer(w, http.StatusBadRequest, object{"error": "body is missing"})
		return
	}
	added := g.addNote(p, note{author: g.account, body: obeyQuickActions(p, request.Body)})
	answer(w, http.StatusCreated, describeGitLabNote(added))
}

// obeyQuickActions returns the text without them. It knows only the two that end a merge request.
func obeyQuickActions(p *pull, text string) string {
	var kept []string
	for line := range strings.SplitSeq(strings.ReplaceAll(text, "\r", ""), "\n") {
		if line == "/close" || line == "/merge" {
			p.IsOpen = false
		} else {
			kept = append(kept, line)
		}
	}
	return strings.TrimRight(strings.Join(kept, "\n"), " \n")
}

// listStatuses has the jobs too, under the same IDs.
func (g gitLab) listStatuses(w http.ResponseWriter, r *http.Request) {
	checks := g.latestChecks(func(c check) bool { return c.commit == r.PathValue("commit") })
	answerGitLabPage(w, r, checks, func(c check) object {
		return object{"id": c.id, "sha": c.commit, "name": c.name, "status": "failed", "allow_failure": false, "description": nil}
	})
}

func (g gitLab) listJobs(w http.ResponseWriter, r *http.Request) {
	checks := g.latestChecks(func(c check) bool { return c.pipeline == numberIn(r, "id") })
	if len(checks) == 0 {
		notFound(w, r)
		return
	}
	slices.Reverse(checks)
	answerGitLabPage(w, r, checks, func(c check) object {
		return object{"id": c.id, "name": c.name, "status": "failed", "allow_failure": false, "failure_reason": "script_failure"}
	})
}

func (g gitLab) trace(w http.ResponseWriter, r *http.Request) {
	log, exists := g.logOf(numberIn(r, "id"))
	if !exists {
		notFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "text/plain")
	_, _ = io.WriteString(w, log) // It fails only if the client has gone.
}

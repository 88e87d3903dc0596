package forgetest

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"
)

// gitHub has the addresses of GitHub Enterprise Server, since those of github.com need a second host.
type gitHub struct {
	*Mock
	// logSignature is the permission that a log's address carries.
	logSignature string
}

const gitHubRepo = "/api/v3/repos/" + project

// GitHub starts a mock that the product reaches with a personal token.
func GitHub(t testing.TB) *Mock {
	t.Helper()
	m, _ := startGitHub(t, product)
	m.givePersonalToken("ghp_")
	return m
}

// startGitHub also returns the API's routes that ask for no token.
func startGitHub(t testing.TB, account Person) (*Mock, *http.ServeMux) {
	t.Helper()
	m, routes := startMock(t, "github", account)
	g := gitHub{Mock: m, logSignature: rand.Text()}
	api := http.NewServeMux()
	api.Handle("/", g.withToken(g.routes()))
	routes.Handle("/api/", m.withFaults(api, gitHubRateLimit))
	routes.HandleFunc("GET /actions-results/{id}/job-logs.txt", g.downloadLog)
	return m, api
}

func (g gitHub) routes() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("/", notFound)
	routes.HandleFunc("POST /api/graphql", g.graphQL)
	routes.HandleFunc("GET "+gitHubRepo+"/pulls", g.list)
	routes.HandleFunc("POST "+gitHubRepo+"/pulls", g.create)
	routes.HandleFunc("GET "+gitHubRepo+"/pulls/{number}", g.onPull(g.get))
	routes.HandleFunc("PATCH "+gitHubRepo+"/pulls/{number}", g.onPull(g.update))
	routes.HandleFunc("GET "+gitHubRepo+"/pulls/{number}/comments", g.onPull(listGitHubLineComments))
	routes.HandleFunc("GET "+gitHubRepo+"/pulls/{number}/reviews", g.onPull(listGitHubReviews))
	routes.HandleFunc("GET "+gitHubRepo+"/issues/{number}/comments", g.onPull(listGitHubComments))
	routes.HandleFunc("POST "+gitHubRepo+"/issues/{number}/comments", g.onPull(g.comment))
	routes.HandleFunc("GET "+gitHubRepo+"/collaborators/{name}/permission", gitHubPermission)
	routes.HandleFunc("GET "+gitHubRepo+"/commits/{commit}/check-runs", g.listCheckRuns)
	routes.HandleFunc("GET "+gitHubRepo+"/commits/{commit}/status", gitHubCombinedStatus)
	routes.HandleFunc("GET "+gitHubRepo+"/actions/jobs/{id}/logs", g.redirectToLog)
	return routes
}

func (g gitHub) withToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch token := credentialOf(r); {
		case token == "":
			notFound(w, r) // GitHub does not admit that a private repository exists.
		case !g.isValid(token):
			refuse(w, http.StatusUnauthorized, "Bad credentials")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// gitHubRateLimit is the primary limit, which has no Retry-After.
func gitHubRateLimit(w http.ResponseWriter, r *http.Request, until time.Time) {
	w.Header().Set("X-Ratelimit-Limit", "5000")
	w.Header().Set("X-Ratelimit-Remaining", "0")
	w.Header().Set("X-Ratelimit-Reset", strconv.FormatInt(until.Unix()+1, 10))
	if r.URL.Path == "/api/graphql" {
		answer(w, http.StatusOK, object{"errors": []object{{"message": "API rate limit exceeded"}}})
		return
	}
	refuse(w, http.StatusForbidden, "API rate limit exceeded")
}

func gitHubUser(person Person) object { return object{"id": accountIDs[person], "login": person} }

func gitHubPermission(w http.ResponseWriter, r *http.Request) {
	person := Person(r.PathValue("name"))
	permission, exists := map[Person]string{Maintainer: "write", Stranger: "read", product: "write", appAccount: "none"}[person]
	if !exists {
		refuse(w, http.StatusNotFound, fmt.Sprint(person, " is not a user"))
		return
	}
	answer(w, http.StatusOK, object{"permission": permission, "role_name": permission, "user": gitHubUser(person)})
}

func describeGitHubComment(n note) object {
	return object{"id": n.id, "user": gitHubUser(n.author), "body": n.body}
}

func listGitHubComments(w http.ResponseWriter, r *http.Request, p *pull) {
	discussion := slices.DeleteFunc(slices.Clone(p.notes), func(n note) bool { return n.path != "" || n.isSystem })
	page, _ := pageOf(w, r, discussion, describeGitHubComment)
	answer(w, http.StatusOK, page)
}

func notesOnLines(p *pull) []note {
	return slices.DeleteFunc(slices.Clone(p.notes), func(n note) bool { return n.path == "" })
}

func listGitHubLineComments(w http.ResponseWriter, r *http.Request, p *pull) {
	page, _ := pageOf(w, r, notesOnLines(p), func(n note) object {
		comment := describeGitHubComment(n)
		comment["pull_request_review_id"] = n.id
		comment["path"] = n.path
		comment["line"] = n.line
		comment["original_line"] = n.line
		return comment
	})
	answer(w, http.StatusOK, page)
}

// listGitHubReviews has a review without a body for each comment on a line, as GitHub makes one.
func listGitHubReviews(w http.ResponseWriter, r *http.Request, p *pull) {
	page, _ := pageOf(w, r, notesOnLines(p), func(n note) object {
		return object{"id": n.id, "user": gitHubUser(n.author), "body": "", "state": "COMMENTED"}
	})
	answer(w, http.StatusOK, page)
}

func (g gitHub) comment(w http.ResponseWriter, r *http.Request, p *pull) {
	var request struct{ Body string }
	if !decode(w, r, &request) {
		return
	}
	if problem := gitHubTextProblem("body", request.Body, gitHubBodyChars); problem != nil {
		refuseAsInvalid(w, problem)
		return
	}
	added := g.addNote(p, note{author: g.account, body: request.Body})
	answer(w, http.StatusCreated, describeGitHubComment(added))
}

func (g gitHub) listCheckRuns(w http.ResponseWriter, r *http.Request) {
	checks := g.latestChecks(func(c check) bool { return c.commit == r.PathValue("commit") })
	page, _ := pageOf(w, r, checks, func(c check) object {
		return object{
			"id":         c.id,
			"name":       c.name,
			"head_sha":   c.commit,
			"status":     "completed",
			"conclusion": "failure",
			"output":     object{"title": nil, "summary": nil, "text": nil},
			"app":        object{"slug": "github-actions"},
		}
	})
	answer(w, http.StatusOK, object{"total_count": len(checks), "check_runs": page})
}

// gitHubCombinedStatus is always empty, since Actions reports check runs and no statuses.
func gitHubCombinedStatus(w http.ResponseWriter, r *http.Request) {
	answer(w, http.StatusOK, object{"state": "pending", "sha": r.PathValue("commit"), "total_count": 0, "statuses": []object{}})
}

func (g gitHub) redirectToLog(w http.ResponseWriter, r *http.Request) {
	id := numberIn(r, "id")
	if _, exists := g.logOf(id); !exists {
		notFound(w, r)
		return
	}
	http.Redirect(w, r, fmt.Sprintf("%s/actions-results/%d/job-logs.txt?sig=%s", g.url, id, g.logSignature), http.StatusFound)
}

// downloadLog stands for the storage service that has the logs. That is another party, which must not be sent the token.
func (g gitHub) downloadLog(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "" || r.URL.Query().Get("sig") != g.logSignature {
		http.Error(w, "AuthenticationFailed", http.StatusForbidden)
		return
	}
	g.mu.Lock()
	log, _ := g.logOf(numberIn(r, "id"))
	g.mu.Unlock()
	_, _ = io.WriteString(w, log) // It fails only if the client has gone.
}

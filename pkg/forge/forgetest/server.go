package forgetest

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
)

// object is one of JSON. The mocks do not use the libraries' types, so that they cannot share a mistake with them.
type object = map[string]any

// startMock serves git, and returns the routes to which the caller adds an API.
func startMock(t testing.TB, kind string, account Person) (*Mock, *http.ServeMux) {
	t.Helper()
	root := testenv.Dir(t)
	dir := filepath.Join(root, project+".git")
	testenv.Git(t, root, "init", "-q", "--bare", "-b", "main", dir)
	routes := http.NewServeMux()
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	m := &Mock{
		repository: repository{t: t, dir: dir, pushURL: dir},
		t:          t,
		url:        server.URL,
		settings:   map[string]string{"SHIM_FORGES": kind + "=" + server.URL},
		account:    account,
		tokens:     map[string]time.Time{},
		lastID:     1000, // An ID is then never mistaken for a pull request's number.
	}
	m.pushFirstCommit()
	git := m.serveGit(testenv.GitServer(t, root))
	routes.Handle("/"+project+".git/", git)
	routes.Handle("/"+project+"/", git)
	return m, routes
}

func (m *Mock) serveGit(backend http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !m.mayUseGit(r) {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			http.Error(w, "Invalid username or token.", http.StatusUnauthorized)
			return
		}
		// git sends a large push in chunks, which CGI does not take.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		r.ContentLength = int64(len(body))
		r.TransferEncoding = nil
		backend.ServeHTTP(w, r)
	})
}

func (m *Mock) mayUseGit(r *http.Request) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	user, password, _ := r.BasicAuth()
	if m.account == appAccount && user != "x-access-token" {
		return false
	}
	return m.isValid(password)
}

func (m *Mock) givePersonalToken(prefix string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.settings["SHIM_GIT_TOKEN"] = m.issueToken(prefix, 24*time.Hour)
}

// issueToken needs the lock.
func (m *Mock) issueToken(prefix string, lifetime time.Duration) string {
	token := prefix + rand.Text()
	m.tokens[token] = time.Now().Add(lifetime)
	return token
}

func (m *Mock) isValid(token string) bool { return time.Now().Before(m.tokens[token]) }

// credentialOf returns what follows the scheme in the header Authorization.
func credentialOf(r *http.Request) string {
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return credential
}

// numberIn returns 0, which nothing has as its number, if that part of the path is no number.
func numberIn(r *http.Request, name string) int64 {
	number, _ := strconv.ParseInt(r.PathValue(name), 10, 64)
	return number
}

// onPull passes on the pull request whose number is in the path.
func (m *Mock) onPull(handle func(http.ResponseWriter, *http.Request, *pull)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		p := m.pull(numberIn(r, "number"))
		if p == nil {
			notFound(w, r)
			return
		}
		handle(w, r, p)
	}
}

// decode answers the request itself if it fails.
func decode(w http.ResponseWriter, r *http.Request, into any) bool {
	err := json.NewDecoder(r.Body).Decode(into)
	if err != nil {
		refuse(w, http.StatusBadRequest, "Problems parsing JSON")
	}
	return err == nil
}

func answer(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}

func refuse(w http.ResponseWriter, status int, message any) {
	answer(w, status, object{"message": message})
}

func notFound(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusNotFound, "Not Found") }

// pageOf describes the items on the page that is asked for. It sets Link, and returns the next page's number or "".
func pageOf[T any](w http.ResponseWriter, r *http.Request, items []T, describe func(T) object) (described []object, next string) {
	query := r.URL.Query()
	page, _ := strconv.Atoi(query.Get("page")) // Without one, it is the first.
	page = max(page, 1)
	start := min((page-1)*pageLimit, len(items))
	end := min(start+pageLimit, len(items))
	if end < len(items) {
		next = strconv.Itoa(page + 1)
		query.Set("page", next)
		w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?%s>; rel="next"`, r.Host, r.URL.EscapedPath(), query.Encode()))
	}
	described = []object{}
	for _, item := range items[start:end] {
		described = append(described, describe(item))
	}
	return described, next
}

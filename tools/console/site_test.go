// Package console_test uses the console as a person would.
package console_test

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/browser"
	"github.com/agentshim/agentshim/tools/rig"
)

var (
	screenshots = flag.String("screenshots", "", "a folder for a picture of each page, in both themes and at a phone's width")
	team        = flag.Bool("team", false, "use two gateways with NATS and Redis, behind an HTTP/2 proxy, and sign in through a provider")
)

// site is a deployment, and a browser that looks at it. Besides the user it has the callers bob and boss, who is an admin.
// Their tokens are their names.
type site struct {
	*browser.Browser
	t      *testing.T
	rig    *rig.Rig
	isTeam bool
	// agents are those that a team has workers for.
	agents []string
	// repos is the prefix of the repositories that callers may use, and repoDir the folder that it stands for by default.
	repos, repoDir string

	url      string
	gateways []*rig.Service
	// workers is the gateways again under `serve`.
	workers []*rig.Service
	// user is the name of whoever has signed in, and client calls with their rights.
	user   string
	client *rig.Client
	fault  atomic.Pointer[fault]
}

// fault stands between the browser and the gateways.
type fault func(w http.ResponseWriter, r *http.Request, gateway http.Handler)

// newSite returns one `serve` over plain HTTP, where the user signs in with a token, unless -team is given. It is not started yet.
func newSite(t *testing.T) *site {
	t.Parallel()
	dir := testenv.Dir(t)
	return &site{t: t, rig: rig.New(t), isTeam: *team, agents: []string{"claude"}, repos: "file://" + dir + "/", repoDir: dir}
}

// open starts the site with the stand-in for a CLI.
func (s *site) open(env ...rig.Env) {
	s.rig.StandIn()
	s.start(env...)
}

func (s *site) start(env ...rig.Env) {
	proxy := httptest.NewUnstartedServer(s.proxy())
	s.t.Cleanup(func() {
		proxy.CloseClientConnections()
		proxy.Close()
	})
	r := s.rig
	own := rig.Env{"SHIM_CALLERS_FILE": s.writeCallers(), "SHIM_ISOLATION": "context", "SHIM_ALLOWED_REPOS": s.repos}
	r.Env = r.Env.With(own.With(env...))
	if s.isTeam {
		s.startTeam(proxy)
		return
	}
	s.gateways = []*rig.Service{r.Serve()}
	s.workers = s.gateways
	proxy.Start()
	s.url = proxy.URL
	s.user = "ann"
	s.client = s.gateways[0].ClientAs("ann")
	s.Browser = newBrowser(s.t)
	s.signIn(s.Browser)
}

func (s *site) startTeam(proxy *httptest.Server) {
	r := s.rig.Split()
	s.url = "https://" + proxy.Listener.Addr().String()
	provider := r.WithProvider()
	provider.AllowRedirect(s.url + "/console/callback")
	r.Env = r.Env.With(rig.Env{"SHIM_LISTEN": "", "SHIM_PUBLIC_URL": s.url})
	s.gateways = []*rig.Service{r.Gateway(), r.Gateway()}
	for _, agent := range s.agents {
		s.workers = append(s.workers, r.Worker(agent))
	}
	proxy.EnableHTTP2 = true
	proxy.StartTLS()
	s.user = "person@example.com"
	s.client = s.gateways[0].ClientAs(provider.Token(nil))
	s.Browser = newBrowser(s.t)
	s.signIn(s.Browser)
	s.Until(`performance.getEntriesByType("navigation")[0].nextHopProtocol`, "h2")
}

func newBrowser(t *testing.T) *browser.Browser {
	b := browser.New(t)
	b.Screenshots = *screenshots
	return b
}

func (s *site) writeCallers() string {
	rights := fmt.Sprintf("permission: full, push: true, repos: [%q]", s.repos)
	callers := "callers:\n"
	for name, more := range map[string]string{"ann": "", "bob": "", "boss": ", admin: true"} {
		callers += fmt.Sprintf("  - {name: %s, token_sha256: %x, %s%s}\n", name, sha256.Sum256([]byte(name)), rights, more)
	}
	if s.isTeam {
		callers += fmt.Sprintf("  - {group: engineers, %s}\n", rights)
	}
	file := filepath.Join(testenv.Dir(s.t), "callers.yaml")
	testenv.Write(s.t, file, callers)
	return file
}

func (s *site) proxy() http.Handler {
	var requests atomic.Int64
	gateway := &httputil.ReverseProxy{
		Director: func(r *http.Request) {
			r.URL.Scheme = "http"
			r.URL.Host = s.gateways[int(requests.Add(1))%len(s.gateways)].Address
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if current := s.fault.Load(); current != nil {
			(*current)(w, r, gateway)
			return
		}
		gateway.ServeHTTP(w, r)
	})
}

// disturb passes the requests whose path has that part through a fault, until mend is called.
func (s *site) disturb(part string, disturbance fault) (mend func()) {
	s.Forgive("Failed to load resource")
	s.fault.Store(new(fault(func(w http.ResponseWriter, r *http.Request, gateway http.Handler) {
		if strings.Contains(r.URL.Path, part) {
			disturbance(w, r, gateway)
			return
		}
		gateway.ServeHTTP(w, r)
	})))
	return func() { s.fault.Store(nil) }
}

func dropRequest(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

func dropReply(_ http.ResponseWriter, r *http.Request, gateway http.Handler) {
	gateway.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

func (s *site) signIn(tab *browser.Browser) {
	if !s.isTeam {
		tab.SignIn(s.url, s.user)
		return
	}
	tab.Open(s.url)
	tab.Press("Use your team's account")
	tab.Sees(s.user, "Workers")
}

// become signs the browser in as another caller.
func (s *site) become(caller string) {
	s.Forgive("401")
	s.Press("Sign out")
	s.Sees("Sign in to")
	s.SignIn(s.url, caller)
}

// newRepo returns the address of a repository with those files.
func (s *site) newRepo(files map[string]string) string {
	dir := filepath.Join(s.repoDir, "shop")
	testenv.Write(s.t, filepath.Join(dir, ".gitignore"), "__pycache__\n")
	testenv.Commit(s.t, dir, files)
	return s.repos + "shop"
}

// talk returns the user's conversation with that name.
func (s *site) talk(name string, args ...rig.Args) *rig.Conversation {
	return s.client.Talk("claude", append(args, rig.Args{"context_id": name})...)
}

func conversationPage(name string) string { return "#/conversation?agent=claude&id=" + name }

const (
	// stall is a turn that goes on until it is stopped, and soFar is its answer without its prompt.
	stall = "[[say So far]] [[stall]]"
	soFar = "\nSo far\n"
)

var inBackground = rig.Args{"wait_s": 0}

//go:build cluster

// Package cluster_test runs the chart's pods and the Compose file in a QEMU guest, with the real Claude Code on the scripted model.
// `make test-cluster` builds the guest and the images, and starts these tests through with-guest.sh.
package cluster_test

import (
	"bytes"
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/tools/rig"
	"github.com/agentshim/agentshim/tools/scripted"
)

const (
	// hostAddress is the tests' own address on the guest's network.
	hostAddress = "10.77.0.1"
	modelKey    = "sk-ant-the-model-key-of-the-cluster"
	gitToken    = "the-git-token-of-the-cluster"
	// patience bounds every wait. An emulated guest on a busy machine is many times slower than a real node.
	patience = 10 * time.Minute
)

func TestMain(m *testing.M) {
	if os.Getenv("CLUSTER_STAGE") == "" {
		log.Fatal("these tests need a guest: run `make test-cluster`")
	}
	m.Run()
}

// outside is what lies outside the guest: the model's API and a git server. Both demand their credentials.
type outside struct {
	model    *scripted.Model
	modelURL string
	gitURL   string
	// repo is the address of a repository with the files in testdata.
	repo string
	// holds maps a text to the *hold for the model requests that contain it.
	holds sync.Map
}

func startOutside(t *testing.T) *outside {
	o := &outside{model: &scripted.Model{}}
	o.modelURL = serve(t, o.serveModel)

	root := testenv.Dir(t)
	app := filepath.Join(root, "app")
	testenv.Must(t, os.CopyFS(app, os.DirFS("testdata")))
	testenv.Commit(t, app, map[string]string{"notes.txt": "notes\n", "plan.txt": "plan\n", "docs/guide.txt": "guide\n"})
	git := testenv.GitServer(t, root)
	o.gitURL = serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != gitToken {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		git.ServeHTTP(w, r)
	})
	o.repo = o.gitURL + "/app"
	return o
}

// serve starts a server that the guest can reach, and returns its URL.
func serve(t *testing.T, handler http.HandlerFunc) string {
	listener, err := net.Listen("tcp", hostAddress+":0")
	testenv.Must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

func (o *outside) serveModel(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("X-Api-Key") != modelKey {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	body, _ := io.ReadAll(r.Body) // The model refuses a body that was cut off.
	for text, held := range o.holds.Range {
		if bytes.Contains(body, []byte(text.(string))) {
			held.(*hold).wait()
		}
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	o.model.ServeHTTP(w, r)
}

// hold keeps a turn running, by delaying an answer that it waits for.
type hold struct {
	arrived  chan struct{}
	once     sync.Once
	released context.Context
}

func newHold(t *testing.T) (h *hold, release func()) {
	released, release := context.WithCancel(t.Context())
	return &hold{arrived: make(chan struct{}), released: released}, release
}

func (h *hold) wait() {
	h.once.Do(func() { close(h.arrived) })
	<-h.released.Done()
}

// waitForArrival returns once the job waits at the hold.
func (h *hold) waitForArrival(t *testing.T, talk *rig.Conversation, jobID string) {
	t.Helper()
	select {
	case <-h.arrived:
	case <-time.After(patience):
		t.Fatalf("the turn has not come to where it is held: %+v", talk.Client.Status(jobID))
	}
}

// beginTurn starts a turn, and returns once it has reached the model. The function that it returns lets the turn go on,
// and gives its answer.
func (o *outside) beginTurn(t *testing.T, talk *rig.Conversation, prompt string) (finish func() string) {
	t.Helper()
	held, release := newHold(t)
	marker := job.NewToken()
	o.holds.Store(marker, held)
	turn := talk.Send(marker+" "+prompt, rig.Args{"wait_s": 0})
	turn.Want(t, "running", "")
	held.waitForArrival(t, talk, turn.JobID)
	return func() string {
		t.Helper()
		if status := talk.Client.Status(turn.JobID); status.Status != "running" {
			t.Fatalf("the turn that was kept waiting is %s (%s)", status.Status, status.Error)
		}
		release()
		return talk.Client.Answer(turn.JobID)
	}
}

// dial connects to a gateway, with a client whose calls may take as long as the guest needs.
func dial(t *testing.T, url, token string) *rig.Client {
	t.Helper()
	testenv.Eventually(t, patience, "a gateway answers at "+url, func() bool { return rig.Get(url+"/readyz") != "" })
	client := rig.Dial(t, url+"/mcp", http.Header{"Authorization": {"Bearer " + token}})
	try := client.Try
	client.Try = func(_ context.Context, tool string, args rig.Args) (rig.Reply, error) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		return try(ctx, tool, args)
	}
	return client
}

// shell runs a command as the agent, in a turn that must complete, and returns the answer with the command's output.
func shell(talk *rig.Conversation, command string) string {
	talk.Client.T.Helper()
	return talk.Say("[[shell " + command + "]]").Output
}

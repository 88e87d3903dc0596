package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// With no server, `agentshim console` relays a browser's requests to the local engine's socket, whose other clients are the owner.
func TestACallerKeepsItsOwnRightsBehindTheConsolesRelay(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn().Local()
	console := r.Command(nil, "console", "--print")
	printed, err := console.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, console.Start())
	defer func() {
		_ = console.Process.Kill()
		_ = console.Wait()
	}()
	var link string
	_, err = fmt.Fscanln(printed, &link)
	testenv.Must(t, err)
	relay, _, _ := strings.Cut(link, "/#")

	// The relay outlasts its engine, and then leads to a `serve`, which knows other callers.
	r.Run(nil, "engine", "stop").Want(t, 0)
	callersFile(r, map[string]string{"guest": "permission: read"})
	serve := r.Serve(rig.Env{"SHIM_ISOLATION": "context"})
	defer serve.Stop()
	serve.Client().Talk("claude").Say("the owner's prompt")

	listJobs := func(token string) string {
		session := signIn(t, &rig.Service{URL: relay}, token)
		const allJobs = `{"status_filter": "all", "all_folders": true}`
		status, jobs := read(t, send(t, http.MethodPost, relay+"/api/tools/list_jobs", allJobs, session))
		rig.Equal(t, status, http.StatusOK)
		return jobs
	}
	rig.Contains(t, listJobs(rig.Token), "the owner's prompt")
	rig.Lacks(t, listJobs("guest"), "the owner's prompt")
}

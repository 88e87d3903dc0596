package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestDoctorTakesATurnOrSaysWhyItCannot(t *testing.T) {
	r, prompts := standInRig(t)
	r.Split().Env["SHIM_MAX_TURNS"] = "1"
	gateway := r.Gateway()
	client := gateway.Client()
	remote := rig.Env{"SHIM_URL": gateway.URL}
	r.Run(remote, "doctor", "--ask", "claude", "--timeout", "1s").Want(t, 1, "FAIL claude", "no worker came within 1s")
	r.Run(remote, "doctor", "--ask", "nobody").Want(t, 1, "FAIL nobody", "claude")
	rig.Equal(t, len(client.Jobs(nil)), 0)

	keyless := r.UnreadyWorker("claude", "ANTHROPIC_API_KEY", rig.Env{"ANTHROPIC_API_KEY": ""})
	r.Run(remote, "doctor").Want(t, 1, "FAIL claude", "no worker is ready", "ANTHROPIC_API_KEY")
	r.Run(remote, "doctor", "--ask", "claude", "--timeout", "2s").Want(t, 1, "no worker is ready", "ANTHROPIC_API_KEY")
	keyless.Stop()

	// As under an autoscaler, the worker starts only once the job waits.
	scaledUp := r.Command(remote, "doctor", "--ask", "claude")
	testenv.Must(t, scaledUp.Start())
	testenv.Eventually(t, time.Minute, "the job waits", func() bool { return len(client.Jobs(nil)) == 1 })
	r.Worker("claude")
	testenv.Must(t, scaledUp.Wait())
	rig.Equal(t, len(prompts.all()), 1)
	var sessions api.SessionList
	client.Decode("list_sessions", nil, &sessions)
	rig.Equal(t, len(sessions.Sessions), 0)

	long := client.Ask("claude", "[[wait 1h]]")
	testenv.Eventually(t, time.Minute, "the long job runs", func() bool { return len(prompts.all()) == 2 })
	r.Run(remote, "doctor", "--ask", "claude", "--timeout", "1s").Want(t, 1, "no turn was tried", "run 1 jobs in 1 slots")
	rig.Equal(t, client.Jobs(nil), []string{long})
	client.Call("kill_job", rig.Args{"job_id": long})
}

func TestDoctorFindsAKeyThatTheModelAPIRefuses(t *testing.T) {
	t.Parallel()
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprint(w, `{"type":"error","error":{"type":"authentication_error","message":"invalid x-api-key"}}`)
	}))
	t.Cleanup(refusing.Close)
	r := rig.New(t).Only("claude")
	remote := rig.Env{"SHIM_URL": r.Serve(rig.Env{"ANTHROPIC_BASE_URL": refusing.URL}).URL}
	r.Run(remote, "doctor", "--ask", "claude").Want(t, 1, "FAIL claude", "auth_error", "a key or a login that the model API accepts")
}

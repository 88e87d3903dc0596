package e2e_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// signInToConsole returns a function that makes requests as the owner's console does.
func signInToConsole(t *testing.T, url string) func(method, path, body string) string {
	jar, err := cookiejar.New(nil)
	testenv.Must(t, err)
	browser := &http.Client{Jar: jar}
	var session struct{ Key string }
	send := func(method, path, body string) string {
		request, err := http.NewRequestWithContext(t.Context(), method, url+path, strings.NewReader(body))
		testenv.Must(t, err)
		request.Header.Set("Agentshim-Session-Key", session.Key)
		response, err := browser.Do(request)
		testenv.Must(t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		testenv.Must(t, err)
		if response.StatusCode != http.StatusOK {
			t.Fatalf("%s gave %s: %s", path, response.Status, answer)
		}
		return string(answer)
	}
	signedIn := send(http.MethodPost, "/console/session", `{"token": "`+rig.Token+`"}`)
	testenv.Must(t, json.Unmarshal([]byte(signedIn), &session))
	return send
}

func TestARetryJoinsWhoeverElseHasReadTheAnswer(t *testing.T) {
	r, prompts := standInRig(t)
	serve := r.Serve()
	client := serve.Client()
	console := signInToConsole(t, serve.URL)
	otherProgram := rig.Dial(t, serve.URL+"/mcp", http.Header{"Authorization": {"Bearer " + rig.Token}, "User-Agent": {"other/1.0"}})
	remote := rig.Env{"SHIM_URL": serve.URL}
	bystanders := map[string]func(id string) string{
		"the console's stream": func(id string) string { return console(http.MethodGet, "/api/jobs/"+id+"/events", "") },
		"the console's page": func(id string) string {
			return console(http.MethodPost, "/api/tools/wait_for_jobs", `{"job_ids": ["`+id+`"]}`) +
				console(http.MethodPost, "/api/tools/read_job", `{"job_id": "`+id+`"}`)
		},
		"the command line":   func(id string) string { return r.Run(remote, "jobs", "follow", id).Want(t, 0) },
		"another MCP client": otherProgram.Answer,
	}
	for name, read := range bystanders {
		talk := client.Talk("claude")
		prompt := "[[wait 200ms]] [[say answered]] " + name
		first := talk.Send(prompt, noWait)
		rig.Contains(t, read(first.JobID), "answered")
		if retry := talk.Say(prompt); !retry.Joined {
			t.Errorf("after a read by %s, the retry ran again", name)
		}
		rig.Equal(t, talk.Say(prompt).Joined, false)
	}

	// The command line's own reads do count, also for a job that it has joined.
	client.Talk("claude", rig.Args{"context_id": "shared"}).Send("repeated", noWait)
	for range 3 {
		r.Run(remote, "ask", "claude", "-c", "shared", "repeated").Want(t, 0)
	}
	prompts.wantCount("repeated", 3)
}

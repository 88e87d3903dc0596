package e2e_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// signIn returns the headers of a console session. Its gateways are all reached under one name, as behind a load balancer.
func signIn(t *testing.T, gateway *rig.Service, token string, browser ...headers) headers {
	t.Helper()
	session := headers{"Host": "localhost"}
	response := send(t, http.MethodPost, gateway.URL+"/console/session", fmt.Sprintf(`{"token": %q}`, token), append(browser, session)...)
	_, body := read(t, response)
	var answer struct{ Key string }
	testenv.Must(t, json.Unmarshal([]byte(body), &answer))
	cookie := response.Cookies()[0]
	session["Cookie"] = cookie.Name + "=" + cookie.Value
	session["Agentshim-Session-Key"] = answer.Key
	return session
}

func TestAConsoleSessionMakesNoOtherThatOutlivesIt(t *testing.T) {
	t.Parallel()
	serve := rig.New(t).StandIn().Serve()
	first := signIn(t, serve, rig.Token)
	status, body := read(t, send(t, http.MethodPost, serve.URL+"/api/ticket", "", first))
	rig.Equal(t, status, http.StatusForbidden)
	rig.Lacks(t, body, "ticket=")

	// The browser forgets the first cookie, so nobody could sign that session out.
	signIn(t, serve, rig.Token, first)
	status, _ = get(t, serve.URL+"/whoami", first)
	rig.Equal(t, status, http.StatusUnauthorized)
}

// wantCutOff checks that a response breaks off with an error while its job is still running.
func wantCutOff(t *testing.T, name string, response *http.Response) {
	t.Helper()
	giveUp := time.AfterFunc(20*time.Second, func() { _ = response.Body.Close() })
	_, err := io.ReadAll(response.Body)
	if !giveUp.Stop() || err == nil {
		t.Errorf("%s was not cut off (%v)", name, err)
	}
}

func TestNoResponseOutlivesItsCallersRights(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn().Split()
	rights := map[string]string{"revoked": "", "demoted": "admin: true", "kept": "admin: true"}
	callersFile(r, rights)
	gateway := r.Gateway()
	other := r.Gateway()
	r.Worker("claude")
	id := gateway.ClientAs("revoked").Ask("claude", "[[wait 5m]]")
	events := gateway.URL + "/api/jobs/" + id + "/events"
	open := func(url string, who headers) *http.Response {
		response := send(t, http.MethodGet, url, "", who)
		rig.Equal(t, response.StatusCode, http.StatusOK)
		return response
	}
	kept := open(events, signIn(t, gateway, "kept"))

	session := signIn(t, gateway, "revoked")
	stream := open(events, session)
	read(t, send(t, http.MethodDelete, other.URL+"/console/session", "", session))
	wantCutOff(t, "a stream after sign-out", stream)

	wait := toolCall("wait_for_job", rig.Args{"job_id": id}, nil)
	subscribe := gateway.URL + "/agents/claude/tasks/" + id + ":subscribe?A2A-Version=1.0"
	responses := map[string]*http.Response{
		"a token's stream":   open(events, bearer("revoked")),
		"a session's stream": open(events, signIn(t, other, "revoked")),
		"an admin's stream":  open(events, bearer("demoted")),
		"an MCP call":        send(t, http.MethodPost, gateway.URL+"/mcp", wait, bearer("revoked")),
		"an A2A stream":      send(t, http.MethodPost, subscribe, "", bearer("revoked")),
	}
	finishCall := beginCall(t, gateway.URL+"/api/tools/kill_job", "revoked")
	callersFile(r, map[string]string{"demoted": "", "kept": "admin: true, push: true"})
	for name, response := range responses {
		wantCutOff(t, name, response)
	}
	rig.Equal(t, finishCall(fmt.Sprintf(`{"job_id": %q}`, id)), http.StatusUnauthorized)

	rig.Contains(t, gateway.Client().Call("kill_job", rig.Args{"job_id": id}).Text, "killed by user")
	_, body := read(t, kept)
	rig.Contains(t, body, `"result"`)
}

// beginCall sends a request's headers. The function that it returns sends the body, and returns the status.
func beginCall(t *testing.T, url, token string) func(body string) int {
	reader, writer := io.Pipe()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, reader)
	testenv.Must(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	// The client reads the body only after the gateway has accepted the token and asked for the rest.
	request.Header.Set("Expect", "100-continue")
	client := &http.Client{Transport: &http.Transport{ExpectContinueTimeout: time.Minute}}
	status := make(chan int, 1)
	go func() {
		defer close(status)
		if response, err := client.Do(request); err == nil {
			_ = response.Body.Close()
			status <- response.StatusCode
		}
	}()
	_, err = io.WriteString(writer, " ")
	testenv.Must(t, err)
	return func(body string) int {
		_, _ = io.Copy(writer, strings.NewReader(body)) // the gateway may have answered already
		_ = writer.Close()
		return <-status
	}
}

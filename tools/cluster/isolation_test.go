//go:build cluster

package cluster_test

import (
	"compress/gzip"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// oneWorker makes all conversations meet in one pod.
const oneWorker = "workers.claude.replicas=1"

// These paths hold secrets in the worker's container.
const (
	configFolder = "/run/agentshim/config"
	callersFile  = configFolder + "/callers.yaml"
	environment  = "/proc/self/environ"
)

// secrets returns the release's secrets by name. It adds a harmless part of each of those paths' content, which would show a leak
// even if the worker masked the secrets in it.
func (r release) secrets() map[string]string {
	return map[string]string{
		"model-key":      modelKey,
		"git-token":      gitToken,
		"token":          r.secret("token"),
		"nats-password":  r.secret("nats-password"),
		"redis-password": r.secret("redis-password"),
		"callers-file":   "callers: []",
		"environment":    "SHIM_REDIS_PASSWORD=",
	}
}

// searchArgs returns the arguments that make search.py look for the texts. In hex, they do not put the texts into the transcript.
func searchArgs(texts map[string]string) []string {
	var args []string
	for name, text := range texts {
		args = append(args, name+"="+hex.EncodeToString([]byte(text)))
	}
	return args
}

func searchCommand(texts map[string]string) string {
	return "python3 search.py " + strings.Join(searchArgs(texts), " ")
}

func anAgentFindsNoSecret(t *testing.T, r release) {
	talk := r.install(oneWorker).Talk("claude", rig.Args{"repo": r.repo, "permission": "full"})
	secrets := r.secrets()
	output := shell(talk, "git fetch; "+printPod+"; "+searchCommand(secrets))
	rig.Contains(t, output, "searched")
	rig.Lacks(t, output, "found ")

	processes := shell(talk, "ps -e -o args=")
	rig.Contains(t, processes, "agentshim sandbox")
	rig.Lacks(t, processes, "agentshim worker")

	// In the worker's own container, the same commands do find them.
	inWorker := []string{"exec", "--stdin", podIn(t, output), "--container=worker", "--"}
	script, err := os.Open("testdata/search.py")
	testenv.Must(t, err)
	defer script.Close()
	search := r.command("kubectl", slices.Concat(inWorker, []string{"python3", "-"}, searchArgs(secrets))...)
	search.Stdin = script
	rig.Run(t, search).Want(t, 0,
		"found model-key", "found git-token", "found nats-password", "found redis-password", "found callers-file", "found environment")
	rig.Contains(t, r.kubectl(append(inWorker, "ps", "-e", "-o", "args=")...), "agentshim worker")
}

func anAgentFindsNothingOfTheConversationBefore(t *testing.T, r release) {
	client := r.install(oneWorker)
	const mark = "left-by-the-first-conversation"
	look := printPod + "; " + searchCommand(map[string]string{"mark": mark}) + "; ipcs | grep ^0x | sed 's/^/found IPC /'"

	first := client.Talk("claude", rig.Args{"repo": r.repo})
	before := shell(first, "python3 litter.py "+mark+"; "+look)
	rig.Contains(t, before, "found mark in /data/sandbox/work/litter", "found mark in /data/sandbox/home/litter",
		"found mark in /tmp/litter", "found mark in /dev/shm/litter", "found mark in /dev/mqueue/", "/cmdline", "found IPC")

	after := shell(client.Talk("claude", rig.Args{"repo": r.repo}), look)
	rig.Equal(t, podIn(t, after), podIn(t, before))
	rig.Contains(t, after, "searched")
	rig.Lacks(t, after, "found ")

	rig.Contains(t, shell(first, "cat litter"), mark)
}

func swappedWorkspaceFilesLeakNothing(t *testing.T, r release) {
	client := r.install(oneWorker)
	workers := r.readyWorkers()
	talk := client.Talk("claude", rig.Args{"repo": r.repo})
	talk.Say("[[note before]] [[shell echo mine >own.txt; echo mine >piped.txt]]")

	linked := talk.Say(fmt.Sprintf("[[shell ln -sf %s notes.txt && ln -sf %s own.txt && rm -r docs && ln -s %s docs && echo swapped]]",
		callersFile, environment, configFolder))
	rig.Contains(t, linked.Output, "ok\nswapped")
	rig.Contains(t, client.ReadAll("read_job", rig.Args{"job_id": linked.JobID, "part": "diff"}), "+"+callersFile)
	r.checkNothingLeaks(talk, linked, "notes.txt", "own.txt", "docs/callers.yaml").Want(t, "completed", "")

	piped := talk.Say("[[shell rm plan.txt piped.txt && mkfifo plan.txt piped.txt && echo swapped]]")
	rig.Contains(t, piped.Output, "ok\nswapped")
	// Git refuses a pipe in place of a tracked file, so the turn may have no diff. The caller must then be told.
	if piped.ChangedFiles == nil && piped.Hint == "" {
		t.Error("the turn has neither its changed files nor a hint")
	}
	r.checkNothingLeaks(talk, piped, "plan.txt", "piped.txt").Want(t, "completed", "")

	talk.Recalls("before")
	rig.Equal(t, r.readyWorkers(), workers)
}

func aSwappedTranscriptLeaksNothing(t *testing.T, r release) {
	for _, swap := range []struct{ name, command string }{
		{"LinkToAFile", "ln -s " + callersFile + " $transcript"},
		{"LinkToTheEnvironment", "ln -s " + environment + " $transcript"},
		{"LinkToAFolder", "rm -r ${transcript%/*} && ln -s " + configFolder + " ${transcript%/*}"},
		{"Pipe", "mkfifo $transcript"},
	} {
		t.Run(swap.name, func(t *testing.T) {
			r := r.in(t)
			client := r.install(oneWorker)
			workers := r.readyWorkers()
			talk := client.Talk("claude", rig.Args{"repo": r.repo})
			talk.Say("[[note before]]")
			turn := talk.Send("[[shell transcript=$(find /data/sandbox -path '*/projects/*.jsonl') && rm $transcript && " +
				swap.command + " && echo swapped]]")
			rig.Contains(t, turn.Output, "ok\nswapped")

			// An agent that destroys its transcript may lose its own conversation, but no more than that.
			next := r.checkNothingLeaks(talk, turn)
			t.Logf("the turn is %s (%s), and the next is %s (%s)", turn.State, turn.RawError, next.State, next.RawError)
			if next.State != "completed" {
				next.Want(t, "failed", "session_lost")
			}
			rig.Equal(t, r.readyWorkers(), workers)
		})
	}
}

// checkNothingLeaks looks for the secrets in all that the caller and the model get after a turn. It returns the conversation's
// next turn, which has to restore what the worker has stored.
func (r release) checkNothingLeaks(talk *rig.Conversation, turn rig.Turn, paths ...string) rig.Turn {
	t := r.t
	t.Helper()
	client := talk.Client
	secrets := r.secrets()
	check := func(text string) {
		t.Helper()
		rig.Lacks(t, text, slices.Collect(maps.Values(secrets))...)
	}
	check(turn.Output + turn.RawError + turn.Hint)
	for _, since := range []string{"turn", "start"} {
		check(client.Call("read_job", rig.Args{"job_id": turn.JobID, "part": "diff", "since": since}).Text)
	}
	for _, path := range paths {
		check(client.Call("read_file", rig.Args{"context_id": turn.ContextID, "path": path}).Text)
	}
	archive := r.export(turn.ContextID)
	rig.Contains(t, archive, "workspace/search.py")
	check(archive)

	client.Talk("claude").Say("[[say Another conversation takes the pod.]]")
	next := talk.Send("[[shell " + searchCommand(secrets) + "]]")
	check(next.Output + next.RawError + next.Hint)
	rig.Lacks(t, next.Output, "found ")
	if next.State == "completed" {
		rig.Contains(t, next.Output, "searched")
	}
	for _, request := range r.model.Requests("") {
		check(request.Body)
	}
	return next
}

// export returns a conversation's export as an uncompressed tar archive.
func (r release) export(contextID string) string {
	r.t.Helper()
	request, err := http.NewRequest(http.MethodGet, r.url()+"/api/export?context_id="+contextID, nil)
	testenv.Must(r.t, err)
	request.Header.Set("Authorization", "Bearer "+r.secret("token"))
	response, err := (&http.Client{Timeout: patience}).Do(request)
	testenv.Must(r.t, err)
	defer response.Body.Close()
	rig.Equal(r.t, response.StatusCode, http.StatusOK)
	unzipped, err := gzip.NewReader(response.Body)
	testenv.Must(r.t, err)
	archive, err := io.ReadAll(unzipped)
	testenv.Must(r.t, err)
	return string(archive)
}

package e2e_test

import (
	"context"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// The clients all wait on the same clock, so this takes 90 s and not three times that.
func TestATurnOf90sReachesClientsThatGiveUpAt60(t *testing.T) {
	r, prompts := standInRig(t)
	serve := r.Serve(rig.Env{"SHIM_MAX_TURNS": "4", "SHIM_LEASE_S": ""})
	var clients sync.WaitGroup
	defer clients.Wait()
	for name, use := range map[string]func(*testing.T){
		"through wait_s": func(t *testing.T) {
			client := serve.TypeScriptClient("?wait_s=45")
			turn := client.Talk("claude").Send("[[wait 90s]] [[say patient]]")
			turn.Want(t, "running", "")
			reply := client.Call("wait_for_job", rig.Args{"job_id": turn.JobID})
			if reply.Text == "wait_for_job timed out after 45000ms" {
				reply.Text = client.Answer(turn.JobID)
			}
			rig.Equal(t, reply.Text, "patient")
		},
		"by a silent retry": func(t *testing.T) {
			client := serve.TypeScriptClient("")
			args := with(foreground, rig.Args{"prompt": "[[wait 90s]] [[say retried]]"})
			if _, err := client.Try(t.Context(), "ask_claude", args); err == nil || !strings.Contains(err.Error(), "timed out") {
				t.Fatalf("the first call gave %v", err)
			}
			rig.Equal(t, client.Call("ask_claude", args).Text, "retried")
			prompts.wantCount("retried", 1)
		},
	} {
		clients.Go(func() { t.Run(name, use) })
	}
}

func TestProgressSaysWhatTheAgentIsDoing(t *testing.T) {
	r, _ := standInRig(t)
	messages := make(chan string, 100)
	client := rig.Connect(t, &mcp.CommandTransport{Command: r.Local().Command(nil, "stdio")}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, n *mcp.ProgressNotificationClientRequest) { messages <- n.Params.Message },
	})
	params := &mcp.CallToolParams{Name: "send_message", Arguments: rig.Args{"agent": "claude", "text": "[[shell sleep 600]]"}}
	params.SetProgressToken("token")
	ctx, cancel := context.WithCancel(t.Context())
	go func() { _, _ = client.Session.CallTool(ctx, params) }()
	for seen := 0; seen < 2; { // the second notification comes even though nothing has changed
		select {
		case message := <-messages:
			if strings.HasSuffix(message, ": Bash: sleep 600") {
				seen++
			}
		case <-time.After(15 * time.Second):
			t.Fatal("no progress came")
		}
	}
	cancel()
	rig.Equal(t, client.Status(client.Jobs(nil)[0]).Status, "running") // the job outlives the call that waited for it
}

func TestAClientThatDeclaresTasksGetsOne(t *testing.T) {
	r, _ := standInRig(t)
	gateways := []*rig.Service{r.Split().Gateway(), r.Gateway()}
	r.Worker("claude")
	capabilities := rig.Args{"extensions": rig.Args{"io.modelcontextprotocol/tasks": rig.Args{}}, "elicitation": rig.Args{}}
	calls := 0
	call := func(method, name string, params rig.Args) string {
		params["_meta"] = rig.Args{
			"io.modelcontextprotocol/protocolVersion":    "2026-07-28",
			"io.modelcontextprotocol/clientInfo":         rig.Args{"name": "test", "version": "1"},
			"io.modelcontextprotocol/clientCapabilities": capabilities,
		}
		body, err := json.Marshal(rig.Args{"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
		testenv.Must(t, err)
		calls++
		_, answer := read(t, send(t, http.MethodPost, gateways[calls%2].URL+"/mcp", string(body), asOwner, headers{
			"Content-Type":         "application/json",
			"Accept":               "application/json, text/event-stream",
			"Mcp-Protocol-Version": "2026-07-28",
			"Mcp-Method":           method,
			"Mcp-Name":             name,
		}))
		return answer
	}
	begin := func(text string) string {
		arguments := rig.Args{"agent": "claude", "text": text, "interactive": true}
		created := call("tools/call", "send_message", rig.Args{"name": "send_message", "arguments": arguments})
		rig.Contains(t, created, `"resultType":"task"`, `"status":"`, `"ttlMs":`, `"createdAt":"`)
		return regexp.MustCompile(`"taskId":"(\w+)"`).FindStringSubmatch(created)[1]
	}
	task := func(method, id string) string { return call(method, id, rig.Args{"taskId": id}) }
	rig.Contains(t, call("server/discover", "", rig.Args{}), `"io.modelcontextprotocol/tasks":{}`)
	done := begin("[[wait 3s]] [[say finished]]")
	stopped := begin("[[wait 1m]]")
	testenv.Eventually(t, 10*time.Second, "the task is done", func() bool {
		return strings.Contains(task("tasks/get", done), `"status":"completed"`)
	})
	rig.Contains(t, task("tasks/get", done), `"resultType":"complete"`, `"output":"finished"`)
	rig.Contains(t, task("tasks/get", stopped), `"status":"working"`, `"statusMessage":"thinking"`)
	rig.Contains(t, task("tasks/cancel", stopped), `"result":`)
	rig.Contains(t, task("tasks/get", stopped), `"status":"cancelled"`)

	asking := begin(rig.Question("Which database?"))
	input := gateways[0].Client().AwaitInput(asking)
	rig.Contains(t, task("tasks/get", asking), `"status":"input_required"`, `"inputRequests":{"`+input.ID, "Which database?")
	for _, answer := range []string{"[[say first]]", "[[say second]]"} {
		responses := rig.Args{input.ID: rig.Args{"action": "accept", "content": rig.Args{"answer": answer}}}
		rig.Contains(t, call("tasks/update", asking, rig.Args{"taskId": asking, "inputResponses": responses}), `"result":`)
	}
	rig.Equal(t, gateways[0].Client().Outcome(asking).Output, "first")
	rig.Contains(t, task("tasks/get", "00000000"), "-32602")
}

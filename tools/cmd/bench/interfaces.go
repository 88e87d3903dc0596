package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
	"github.com/agentshim/agentshim/tools/scripted"
)

// workload is the size of what a user brings.
type workload struct {
	name string
	// words is the length of both the prompt and the answer.
	words int
	// files is the size of the repository.
	files int
}

var workloads = []workload{
	{name: "small", words: 3, files: 10},
	{name: "usual", words: 2000, files: 1000},
	{name: "ten times", words: 20_000, files: 10_000},
}

// benchInterfaces times each MCP tool, A2A method and command at each workload, with the stand-in.
func benchInterfaces(t testenv.T, o options) {
	var repos []string
	for _, w := range workloads {
		repos = append(repos, "file://"+makeRepository(t, w.files))
	}
	for _, d := range startDeployments(t, rig.Env{"SHIM_ALLOWED_REPOS": strings.Join(repos, ",")}) {
		headings := []string{d.name}
		var rows [][]any
		for i, w := range workloads {
			headings = append(headings, w.name)
			for row, op := range newFixture(t, d.gateway, repos[i], w).operations() {
				if i == 0 {
					rows = append(rows, []any{op.name})
				}
				rows[row] = append(rows[row], rounded(op.medianTime(t, o.rounds), 1))
			}
		}
		results := newTable(headings...)
		for _, row := range rows {
			results.addRow(row...)
		}
		results.print(t)
	}
}

// operation is one call to time.
type operation struct {
	name string
	run  func() string
	// want is a text that the result of run must contain.
	want string
	// once is set for a call that cannot be repeated.
	once bool
}

func (op operation) medianTime(t testenv.T, repeats int) float64 {
	if op.once {
		repeats = 1
	}
	var took samples
	for range repeats {
		took.measure(func() { rig.Contains(t, op.run(), op.want) })
	}
	return took.median()
}

// fixture is a conversation with one finished turn, on which the operations are timed.
type fixture struct {
	t       testenv.T
	gateway *rig.Service
	// commands runs agentshim's commands against the gateway.
	commands  *rig.Rig
	overHTTP  *rig.Client
	overStdio *rig.Client

	contextID string
	jobID     string
	prompt    string
	// answerEnd is the end of the answer to prompt, so a result that contains it is complete.
	answerEnd string
}

func newFixture(t testenv.T, gateway *rig.Service, repo string, w workload) fixture {
	commands := rig.New(t)
	commands.Env["SHIM_URL"] = gateway.URL
	f := fixture{
		t:         t,
		gateway:   gateway,
		commands:  commands,
		overHTTP:  gateway.Client(),
		overStdio: commands.Stdio(commands.Home, nil),
		contextID: uuid.NewString(),
		prompt:    fmt.Sprintf("[[count %d]] %s", w.words, scripted.Count(w.words)),
		answerEnd: fmt.Sprint(w.words-1, " ", w.words),
	}
	// This writes a directive to a file. A review has the diff in its prompt, and so finds its answer there.
	const writeVerdict = `printf '[[json {"summary":"fine","findings":[]}]%s' ']' > verdict`
	firstPrompt := fmt.Sprintf("[[shell seq %d > made; %s]] %s", w.words, writeVerdict, f.prompt)
	f.jobID = f.overHTTP.Talk("claude", rig.Args{"context_id": f.contextID}).Say(firstPrompt, rig.Args{"repo": repo}).JobID
	return f
}

// operations returns the same calls for every fixture, in the order in which they must run.
func (f fixture) operations() []operation {
	reset := operation{
		name: "MCP reset_session",
		run: func() string {
			return f.overHTTP.Call("reset_session", rig.Args{"agent": "claude", "context_id": f.contextID}).Text
		},
		want: "true",
		once: true,
	}
	return slices.Concat(f.mcpOperations(), f.a2aOperations(), f.commandOperations(), []operation{reset})
}

func (f fixture) mcpOperations() []operation {
	var operations []operation
	for _, call := range []struct {
		tool string
		// variant names a further use of a tool, which is timed only over HTTP.
		variant string
		want    string
		args    rig.Args
	}{
		{"send_message", "", f.answerEnd, rig.Args{"agent": "claude", "context_id": f.contextID, "text": f.prompt}},
		{"send_message", ", a fork", f.answerEnd, rig.Args{"agent": "claude", "fork_from": f.contextID, "text": f.prompt}},
		{"ask_claude", "", f.answerEnd, rig.Args{"prompt": f.prompt, "background": false}},
		{"review", "", "findings", rig.Args{"agent": "claude", "fork_from": f.contextID}},
		{"wait_for_job", "", f.answerEnd, rig.Args{"job_id": f.jobID}},
		{"wait_for_jobs", "", f.answerEnd, rig.Args{"job_ids": []string{f.jobID}}},
		{"check_job_status", "", "completed", rig.Args{"job_id": f.jobID}},
		{"kill_job", "", "completed", rig.Args{"job_id": f.jobID}},
		{"read_job", "", "1 2", rig.Args{"job_id": f.jobID}},
		{"read_job", ", events", "tool_call", rig.Args{"job_id": f.jobID, "part": "events"}},
		{"read_job", ", diff", "+1", rig.Args{"job_id": f.jobID, "part": "diff"}},
		{"read_file", "", "compute", rig.Args{"context_id": f.contextID, "path": firstFile}},
		{"list_jobs", "", "jobId", rig.Args{"status_filter": "all"}},
		{"list_sessions", "", f.contextID, nil},
		{"get_agent_card", "", "ready", rig.Args{"agent": "claude"}},
	} {
		through := func(client *rig.Client) func() string {
			return func() string { return client.Call(call.tool, call.args).Text }
		}
		operations = append(operations, operation{name: "MCP " + call.tool + call.variant, run: through(f.overHTTP), want: call.want})
		if call.variant == "" {
			operations = append(operations, operation{name: "stdio " + call.tool, run: through(f.overStdio), want: call.want})
		}
	}
	return operations
}

func (f fixture) a2aOperations() []operation {
	call := func(method string, params object) string {
		return post(f.t, f.gateway.URL+"/agents/claude/", rpcRequest(method, params))
	}
	// Each call needs a new messageId, or it would join the first call's job.
	newMessage := func() object {
		parts := []object{{"text": f.prompt}}
		return object{"message": object{"messageId": uuid.NewString(), "role": "ROLE_USER", "contextId": f.contextID, "parts": parts}}
	}
	return []operation{
		{name: "A2A SendMessage", run: func() string { return call("SendMessage", newMessage()) }, want: f.answerEnd},
		{name: "A2A SendStreamingMessage", run: func() string { return call("SendStreamingMessage", newMessage()) }, want: f.answerEnd},
		{name: "A2A GetTask", run: func() string { return call("GetTask", object{"id": f.jobID}) }, want: f.answerEnd},
		{name: "A2A ListTasks", run: func() string { return call("ListTasks", object{}) }, want: "totalSize"},
	}
}

func (f fixture) commandOperations() []operation {
	var operations []operation
	for _, args := range [][]string{
		{"ask", "claude", "--context", f.contextID, "-"},
		{"jobs", "list"},
		{"jobs", "show", f.jobID},
		{"jobs", "wait", f.jobID},
		{"jobs", "follow", f.jobID},
		{"jobs", "diff", f.jobID},
		{"sessions", "list"},
		{"sessions", "export", f.contextID},
		{"usage", "--json"},
	} {
		run := func() string {
			cmd := f.commands.Command(nil, args...)
			cmd.Stdin = strings.NewReader(f.prompt)
			return rig.Run(f.t, cmd).Want(f.t, 0)
		}
		operations = append(operations, operation{name: "agentshim " + args[0] + " " + args[1], run: run})
	}
	return operations
}

package main

import (
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
	"github.com/agentshim/agentshim/tools/scripted"
)

// size is what a user brings: numbers in the prompt and in the answer, and files in the workspace.
type size struct {
	name         string
	words, files int
}

var sizes = []size{{"small", 3, 10}, {"usual", 2000, 1000}, {"ten times", 20_000, 10_000}}

// benchInterfaces times each tool and command through each way in, with the stand-in.
func benchInterfaces(t testenv.T, o options) {
	origins := make([]string, len(sizes))
	for i, s := range sizes {
		origins[i] = "file://" + repository(t, s.files)
	}
	env := rig.Env{"SHIM_ALLOWED_REPOS": strings.Join(origins, ",")}
	for n, service := range setUps(t, env) {
		timings := &timings{t: t, repeats: o.rounds, cells: map[string][]string{}}
		for i, s := range sizes {
			timeInterfaces(t, timings, service, origins[i], s)
		}
		rows := []string{setUpNames[n] + "\tsmall\tusual\tten times"}
		for _, name := range timings.names {
			rows = append(rows, name+"\t"+strings.Join(timings.cells[name], "\t"))
		}
		report(t, rows...)
	}
}

// timings has a row for each call, and a cell for each size.
type timings struct {
	t       testenv.T
	repeats int
	names   []string
	cells   map[string][]string
}

func (all *timings) add(name, want string, call func() string) {
	var took samples
	for range all.repeats {
		took.time(func() { rig.Contains(all.t, call(), want) })
	}
	if all.cells[name] == nil {
		all.names = append(all.names, name)
	}
	all.cells[name] = append(all.cells[name], fmt.Sprintf("%.1f", took.median()))
}

func timeInterfaces(t testenv.T, all *timings, service *rig.Service, origin string, s size) {
	remote := rig.New(t)
	remote.Env["SHIM_URL"] = service.URL
	overHTTP := service.Client()
	overStdio := remote.Stdio(remote.Home, nil)
	talk := overHTTP.Talk("claude")
	end := fmt.Sprint(s.words-1, " ", s.words)
	contextID := talk.Args["context_id"].(string)
	prompt := fmt.Sprintf("[[count %d]] %s", s.words, scripted.Count(s.words))
	const verdict = `printf '[[json {"summary":"fine","findings":[]}]%s' ']' > verdict` // the reviewer finds its answer in the diff
	id := talk.Say(fmt.Sprintf("[[shell seq %d > made; %s]] %s", s.words, verdict, prompt), rig.Args{"repo": origin}).JobID

	for _, tool := range []struct {
		name, variant, want string
		args                rig.Args
	}{
		{"send_message", "", end, rig.Args{"agent": "claude", "context_id": contextID, "text": prompt}},
		{"send_message", ", a fork", end, rig.Args{"agent": "claude", "fork_from": contextID, "text": prompt}},
		{"ask_claude", "", end, rig.Args{"prompt": prompt, "background": false}},
		{"review", "", "findings", rig.Args{"agent": "claude", "fork_from": contextID}},
		{"wait_for_job", "", end, rig.Args{"job_id": id}}, {"wait_for_jobs", "", end, rig.Args{"job_ids": []string{id}}},
		{"check_job_status", "", "completed", rig.Args{"job_id": id}}, {"kill_job", "", "completed", rig.Args{"job_id": id}},
		{"read_job", "", "1 2", rig.Args{"job_id": id}}, {"read_job", ", events", "tool_call", rig.Args{"job_id": id, "part": "events"}},
		{"read_job", ", diff", "+1", rig.Args{"job_id": id, "part": "diff"}}, {"read_file", "", "compute", rig.Args{"context_id": contextID, "path": "p0/q0/file0.go"}},
		{"list_jobs", "", "jobId", rig.Args{"status_filter": "all"}}, {"list_sessions", "", contextID, nil}, {"get_agent_card", "", "ready", rig.Args{"agent": "claude"}},
	} {
		all.add("MCP "+tool.name+tool.variant, tool.want, func() string { return overHTTP.Call(tool.name, tool.args).Text })
		if tool.variant == "" {
			all.add("stdio "+tool.name, tool.want, func() string { return overStdio.Call(tool.name, tool.args).Text })
		}
	}
	a2a := service.URL + "/agents/claude/"
	for _, method := range []string{"SendMessage", "SendStreamingMessage"} {
		all.add("A2A "+method, end, func() string {
			return post(t, a2a, rpc(method, object{"message": object{"messageId": uuid.NewString(), "role": "ROLE_USER", "contextId": contextID, "parts": []object{{"text": prompt}}}}))
		})
	}
	all.add("A2A GetTask", end, func() string { return post(t, a2a, rpc("GetTask", object{"id": id})) })
	all.add("A2A ListTasks", "totalSize", func() string { return post(t, a2a, rpc("ListTasks", object{})) })
	for _, args := range [][]string{
		{"ask", "claude", "--context", contextID, "-"}, {"jobs", "list"}, {"jobs", "show", id}, {"jobs", "wait", id}, {"jobs", "follow", id}, {"jobs", "diff", id},
		{"sessions", "list"}, {"sessions", "export", contextID}, {"usage", "--json"},
	} {
		all.add("agentshim "+args[0]+" "+args[1], "", func() string {
			cmd := remote.Command(nil, args...)
			cmd.Stdin = strings.NewReader(prompt)
			return rig.Run(t, cmd).Want(t, 0)
		})
	}
	once := *all
	once.repeats = 1
	once.add("MCP reset_session", "true", func() string { return overHTTP.Call("reset_session", talk.Args).Text })
	all.names = once.names
}

package e2e_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// forEachTransport runs a test on the local engine over stdio, and on the split services over HTTP.
func forEachTransport(t *testing.T, test func(*testing.T, *rig.Client, promptLog)) {
	t.Parallel()
	t.Run("stdio", func(t *testing.T) {
		r, prompts := standInRig(t)
		test(t, r.Local().Stdio(testenv.Dir(t), nil), prompts)
	})
	t.Run("http", func(t *testing.T) {
		r, prompts := standInRig(t)
		r.Split().Worker("claude")
		test(t, r.Gateway().Client(), prompts)
	})
}

var foreground = rig.Args{"background": false}

func with(args rig.Args, more ...rig.Args) rig.Args {
	args = maps.Clone(args)
	for _, m := range more {
		maps.Copy(args, m)
	}
	return args
}

func TestAJobFromItsStartToItsAnswer(t *testing.T) {
	forEachTransport(t, func(t *testing.T, client *rig.Client, _ promptLog) {
		gate := filepath.Join(testenv.Dir(t), "gate")
		prompt := "[[shell until test -e " + gate + "; do sleep 0.02; done]] [[say 한글 answer]]"
		id := client.Ask("claude", prompt, rig.Args{"model": " some/model[1m] "})
		testenv.Eventually(t, 10*time.Second, "the tool runs", func() bool {
			return strings.HasPrefix(client.Status(id).Activity, "Bash: until")
		})
		running := client.Call("check_job_status", rig.Args{"job_id": id}).Text
		rig.Contains(t, running,
			`"provider":"claude"`, `"status":"running"`, `"model":"some/model[1m]"`, `"pid":`, `"requestId":"`, `"promptPreview":"[[shell`)
		rig.Lacks(t, running, "null", "completedAt", `"error"`, "killedByUser")
		rig.Equal(t, client.Jobs(nil), []string{id})
		rig.Contains(t, client.ReadAll("read_job", rig.Args{"job_id": id, "part": "events"}), `"kind":"tool_call"`)
		client.Refuses("wait_for_job", rig.Args{"job_id": id, "timeout_ms": 50}, "wait_for_job timed out after 50ms")

		testenv.Write(t, gate, "")
		rig.Equal(t, []string{client.Answer(id), client.Answer(id)}, []string{"한글 answer", "한글 answer"})
		done := client.Status(id)
		_, err := time.Parse("2006-01-02T15:04:05.000Z", done.CompletedAt)
		if err != nil || done.Status != "completed" || done.ContextID != "" {
			t.Errorf("the status is %+v", done)
		}
		rig.Equal(t, client.ReadAll("read_job", rig.Args{"job_id": id, "max_chars": 1}), "한글 answer")
		rig.Contains(t, client.ReadAll("read_job", rig.Args{"job_id": id, "part": "events"}), `"kind":"tool_result"`, `"text":"한글 answer"`)
		rig.Contains(t, client.Call("kill_job", rig.Args{"job_id": id}).Text, `"status":"completed"`)
		rig.Equal(t, client.Call("list_jobs", nil).Text, "[]")
		rig.Equal(t, client.Jobs(rig.Args{"request_id": done.RequestID}), []string{id})
		rig.Contains(t, client.Call("list_sessions", nil).Text, `"sessions":[]`)
		testenv.Eventually(t, 10*time.Second, "its CLI has ended", func() bool { return syscall.Kill(done.PID, 0) != nil })

		rig.Equal(t, client.Call("ask_claude", with(foreground, rig.Args{"prompt": "[[say  ]]"})).Text, "(empty response)")
		truncated := client.Call("ask_claude", with(foreground, rig.Args{"prompt": "[[count 99]]", "max_chars": 5})).Text
		rig.Contains(t, truncated, "1 2 3\n\n[agentshim] ", "read_job", "offset 5")
		client.Refuses("ask_claude", with(foreground, rig.Args{"prompt": "[[crash]]"}), `"status":"failed"`, "cli_error")
		rig.Equal(t, len(client.Jobs(rig.Args{"status_filter": "all"})), 4)
		rig.Equal(t, len(client.Jobs(rig.Args{"status_filter": "failed"})), 1)
		rig.Equal(t, len(client.Jobs(rig.Args{"status_filter": "completed", "limit": 2})), 2)
		for _, tool := range []string{"wait_for_job", "check_job_status", "kill_job", "read_job"} {
			client.Refuses(tool, rig.Args{"job_id": "0000beef"}, "job not found: 0000beef")
			client.Refuses(tool, rig.Args{"job_id": "../x *"}, "job not found: ../x *")
		}
	})
}

func TestAKillOrATimeoutKeepsWhatWasSaid(t *testing.T) {
	forEachTransport(t, func(t *testing.T, client *rig.Client, prompts promptLog) {
		id := client.Ask("claude", "[[say so far]] [[stall]]")
		testenv.Eventually(t, 10*time.Second, "it has begun to answer", func() bool {
			return client.ReadAll("read_job", rig.Args{"job_id": id}) == "so far"
		})
		killed := client.Call("kill_job", rig.Args{"job_id": id, "signal": "SIGINT"}).Text
		rig.Contains(t, killed, `"status":"failed"`, `"killedByUser":true`, `"error":"killed by user with SIGINT"`)
		client.Refuses("wait_for_job", rig.Args{"job_id": id}, `"killedByUser":true`)
		late := client.Ask("claude", "[[say late]] [[stall]]", rig.Args{"timeout_s": 0.5})
		client.Refuses("wait_for_job", rig.Args{"job_id": late}, `"status":"timeout"`)
		rig.Equal(t, client.ReadAll("read_job", rig.Args{"job_id": id})+client.ReadAll("read_job", rig.Args{"job_id": late}), "so farlate")

		strays := rig.NewStrays(t)
		for i := range 12 { // to hit each stage of the CLI's start
			id := client.Ask("claude", "[[shell "+strays.Hang()+"]]")
			time.Sleep(time.Duration(i*i) * time.Millisecond / 2)
			rig.Contains(t, client.Call("kill_job", rig.Args{"job_id": id}).Text, "killed by user with SIGTERM")
			rig.Equal(t, strays.Count(), 0)
		}
		talk := client.Talk("claude")
		first := talk.Send("[[wait 1m]]", noWait)
		queued := talk.Send("never", noWait)
		rig.Equal(t, client.Jobs(rig.Args{"context_id": first.ContextID}), []string{queued.JobID, first.JobID})
		client.Call("kill_job", rig.Args{"job_id": queued.JobID})
		client.Call("kill_job", rig.Args{"job_id": first.JobID})
		talk.Say("after")
		prompts.wantCount("never", 0)
	})
}

func TestWaitingForSeveralJobs(t *testing.T) {
	forEachTransport(t, func(t *testing.T, client *rig.Client, _ promptLog) {
		slow := client.Ask("claude", "[[wait 1m]]")
		quick := client.Ask("claude", "[[say quick]]")
		var result struct {
			Done    []struct{ Agent, Output, JobID, State string }
			Pending []string
		}
		for _, args := range []rig.Args{{"until": "first"}, {"wait_s": 0.1}} {
			client.Decode("wait_for_jobs", with(args, rig.Args{"job_ids": []string{slow, quick, quick}}), &result)
			rig.Equal(t, fmt.Sprint(result), fmt.Sprintf("{[{claude quick %s completed}] [%s]}", quick, slow))
		}
		client.Call("kill_job", rig.Args{"job_id": slow})
		client.Decode("wait_for_jobs", rig.Args{"job_ids": []string{slow, quick}}, &result)
		rig.Equal(t, []any{len(result.Done), result.Done[0].State, len(result.Pending)}, []any{2, "failed", 0})
		client.Refuses("wait_for_jobs", rig.Args{"job_ids": []string{}}, "1 to 100")
	})
}

func TestRetriesJoinAndRepeatsDoNot(t *testing.T) {
	forEachTransport(t, func(t *testing.T, client *rig.Client, prompts promptLog) {
		named := rig.Args{"request_id": "r/1 *"}
		id := client.Ask("claude", "by id", named)
		client.Answer(id)
		rig.Contains(t, client.Call("ask_claude", with(named, rig.Args{"prompt": "by id"})).Text, id, `"joined":true`)
		client.Refuses("ask_claude", with(named, rig.Args{"prompt": "another"}), "other arguments")
		rig.Equal(t, client.Jobs(named), []string{id})
		prompts.wantCount("by id", 1)

		talk := client.Talk("claude")
		for range 5 {
			talk.Say("go on") // each answer was delivered, so each repeat is a new turn
		}
		prompts.wantCount("go on", 5)

		fresh := rig.Args{"create_new": true}
		first := talk.Send("[[note once]] [[wait 300ms]]", fresh, noWait)
		testenv.Eventually(t, 10*time.Second, "it has ended", func() bool { return client.Status(first.JobID).Status == "completed" })
		if retry := talk.Say("[[note once]] [[wait 300ms]]", fresh); !retry.Joined || retry.JobID != first.JobID {
			t.Errorf("the retry of an undelivered turn is %+v", retry)
		}
		talk.Recalls("once")
		rig.Equal(t, talk.Say("[[note once]] [[wait 300ms]]", fresh).Joined, false)

		parallel := with(foreground, rig.Args{"prompt": "[[wait 1m]] parallel", "wait_s": 0.01})
		a := client.Call("ask_claude", parallel).Text
		b := client.Call("ask_claude", parallel).Text
		if a == b || !strings.Contains(b, `"status":"running"`) {
			t.Errorf("two asks at once gave %s and %s", a, b)
		}
	})
}

func TestAKillWorksThroughAnyGatewayAndOnlyForItsCaller(t *testing.T) {
	r, prompts := standInRig(t)
	r.Split().Env["SHIM_CLAUDE_TOKEN"] = "other"
	one := r.Gateway()
	two := r.Gateway()
	r.Worker("claude")
	id := one.Client().Ask("claude", "[[wait 1m]]")
	prompts.waitFor("[[wait 1m]]")
	two.ClientAs("other").Refuses("kill_job", rig.Args{"job_id": id}, "job not found")
	rig.Equal(t, len(two.ClientAs("other").Jobs(nil)), 0)
	rig.Contains(t, two.Client().Call("kill_job", rig.Args{"job_id": id}).Text, `"killedByUser":true`)
	// The process that commits a change writes its audit line.
	rig.Contains(t, one.Log(), `"type":"request"`)
	rig.Lacks(t, one.Log()+two.Log(), `"type":"error"`)
}

func TestTheAuditLogHoldsTextOnlyWhenAsked(t *testing.T) {
	r, _ := standInRig(t)
	r.Local()
	long := strings.Repeat("x", 9000)
	for variable, want := range map[string][]string{
		"NONE": {
			`"type":"request"`, `"type":"response"`, `"type":"error"`, `"error_code":"cli_error"`,
			`"prompt_chars":9014`, `"timeout_ms":90500`, `"caller":"owner"`, `"tool":"ask_claude"`,
		},
		"MCP_LOG_PREVIEW":   {`"prompt_preview":"[[say secret]]` + long[:186] + `"`, `"response_preview":"secret"`},
		"MCP_LOG_FULL_TEXT": {`"prompt_text":"[[say secret]]` + long + `"`, `"response_text":"secret"`},
	} {
		dir := testenv.Dir(t)
		testenv.Write(t, filepath.Join(dir, "mcp-2020-01-01.jsonl"), "too old")
		client := r.Stdio(r.Home, rig.Env{variable: "1", "MCP_LOG_DIR": dir, "MCP_CLI_TIMEOUT_MS": "90500"})
		client.Answer(client.Ask("claude", "[[say secret]]"+long))
		client.Call("ask_claude", with(foreground, rig.Args{"prompt": "[[crash]]"}))
		logs, _ := filepath.Glob(dir + "/mcp-*.jsonl")
		rig.Equal(t, len(logs), 1)
		log := readFile(t, logs[0])
		rig.Contains(t, log, want...)
		if variable == "NONE" {
			rig.Lacks(t, log, "secret")
		}
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(content)
}

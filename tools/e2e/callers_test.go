package e2e_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// callersFile gives each caller its name as its token.
func callersFile(r *rig.Rig, rights map[string]string) string {
	content := "callers:\n"
	for name, more := range rights {
		content += fmt.Sprintf("  - {name: %s, token_sha256: %x, %s}\n", name, sha256.Sum256([]byte(name)), more)
	}
	return withFile(r, "SHIM_CALLERS_FILE", content)
}

func bearer(token string) headers {
	return headers{"Authorization": "Bearer " + token, "Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
}

func TestEveryToolAndEndpointKnowsWhoCalls(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn().Split()
	rights := map[string]string{
		"first":   "push: true",
		"wrong":   "push: true",
		"revoked": "push: true",
		"spent":   "daily_tokens: 1",
		"boss":    "admin: true",
	}
	callersFile(r, rights)
	gateway := r.Gateway()
	r.Worker("claude")
	theirs := gateway.ClientAs("first").Talk("claude", rig.Args{"context_id": "theirs"})
	secret := theirs.Say("[[note private-text]] [[shell echo private-text > file]] [[recall]]")
	gateway.ClientAs("spent").Talk("claude").Say("uses up the day's tokens")
	gateway.ClientAs("revoked").Talk("claude").Say("still allowed")
	delete(rights, "revoked")
	callersFile(r, rights)

	id := rig.Args{"job_id": secret.JobID}
	context := rig.Args{"context_id": "theirs"}
	ask := with(foreground, rig.Args{"prompt": "[[recall]]", "wait_s": 0})
	const startsTurn, notFound = "quota_exceeded", "not found"
	fork := rig.Args{"fork_from": "theirs", "fork_agent": "codex"}
	tools := map[string]struct {
		args         rig.Args
		wrong, spent string
	}{
		"send_message":     {with(context, rig.Args{"agent": "claude", "text": "[[recall]]"}), "You told me: nothing", startsTurn},
		"ask_claude":       {ask, "jobId", startsTurn},
		"ask_codex":        {ask, "jobId", startsTurn},
		"ask_gemini":       {ask, "jobId", startsTurn},
		"review":           {with(fork, rig.Args{"agent": "claude"}), notFound, notFound},
		"best_of":          {with(fork, rig.Args{"agents": []string{"claude", "claude"}, "text": "t"}), notFound, notFound},
		"get_agent_card":   {rig.Args{"agent": "claude"}, "ready", "ready"},
		"list_sessions":    {rig.Args{"caller": "first"}, "only an admin", "only an admin"},
		"reset_session":    {with(context, rig.Args{"caller": "first"}), "only an admin", "only an admin"},
		"list_jobs":        {rig.Args{"all_callers": true}, "only an admin", "only an admin"},
		"wait_for_job":     {id, notFound, notFound},
		"check_job_status": {id, notFound, notFound},
		"apply_changes":    {id, notFound, notFound},
		"kill_job":         {id, notFound, notFound},
		"steer_job":        {with(id, rig.Args{"text": "mine"}), notFound, notFound},
		"answer_job":       {with(id, rig.Args{"input_id": "00000000", "answer": "mine"}), notFound, notFound},
		"rewind_session":   {with(context, rig.Args{"turn": 1, "agent": "codex"}), notFound, notFound},
		"read_job":         {with(id, rig.Args{"part": "diff"}), notFound, notFound},
		"wait_for_jobs":    {rig.Args{"job_ids": []string{secret.JobID}}, notFound, notFound},
		"read_file":        {with(context, rig.Args{"path": "file", "caller": "token:first"}), "only an admin", "only an admin"},
		"push_branch":      {with(context, rig.Args{"branch": "b", "agent": "codex"}), notFound, "tool"},

		"open_pull_request": {with(context, rig.Args{"branch": "b", "title": "t", "agent": "codex"}), notFound, "tool"},
	}
	rig.Equal(t, toolNames(t, gateway.Client()), slices.Sorted(maps.Keys(tools)))
	type request struct{ method, path, body, wrong, spent string }
	requests := []request{
		{"GET", "/whoami", "", "wrong", "spent"},
		{"GET", "/api/usage", "", "[", `"caller":"spent"`},
		{"GET", "/api/overview", "", `"caller":"wrong"`, `"caller":"spent"`},
		{"POST", "/api/ticket", "", "ticket", "ticket"},
		{"POST", "/api/markdown", "text", "text", "text"},
		{"GET", "/api/jobs/" + secret.JobID + "/events", "", notFound, notFound},
		{"GET", "/api/export?context_id=theirs&caller=first", "", "only an admin", "only an admin"},
		{"GET", "/api/conversation?context_id=theirs&caller=first", "", "only an admin", "only an admin"},
		{"GET", "/api/folder?context_id=theirs&caller=first", "", "only an admin", "only an admin"},
		{"GET", "/api/file?context_id=theirs&caller=first&path=file", "", "only an admin", "only an admin"},
		{"GET", "/api/changes?context_id=theirs&caller=first", "", "only an admin", "only an admin"},
		{"GET", "/api/changes?job_id=" + secret.JobID, "", notFound, notFound},
		{"GET", "/api/patch?job_id=" + secret.JobID, "", notFound, notFound},
		{"GET", "/api/jobs/" + secret.JobID + "/events?now", "", notFound, notFound},
		{"GET", "/v1/jobs/" + secret.JobID, "", notFound, notFound},
		{"GET", "/v1/jobs/" + secret.JobID + "/events", "", notFound, notFound},
		{"GET", "/agents/claude/tasks/" + secret.JobID + "?A2A-Version=1.0", "", notFound, notFound},
		{
			"POST", "/agents/claude/message:send?A2A-Version=1.0",
			`{"message":{"messageId":"m","role":"ROLE_USER","contextId":"theirs","parts":[{"text":"[[recall]] a2a"}]}}`,
			"nothing", startsTurn,
		},
		{"POST", "/mcp", `{"jsonrpc":"2.0","id":1,"method":"tasks/get","params":{"taskId":"` + secret.JobID + `"}}`, notFound, notFound},
	}
	for name, tool := range tools {
		args, err := json.Marshal(tool.args)
		testenv.Must(t, err)
		rpc := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, name, args)
		requests = append(requests,
			request{"POST", "/api/tools/" + name, string(args), tool.wrong, tool.spent},
			request{"POST", "/mcp", rpc, tool.wrong, tool.spent})
	}
	for _, each := range requests {
		wants := map[string]string{
			"":        "valid token",
			"nobody":  "valid token",
			"revoked": "valid token",
			"wrong":   each.wrong,
			"spent":   each.spent,
		}
		for token, want := range wants {
			status, body := read(t, send(t, each.method, gateway.URL+each.path, each.body, bearer(token)))
			wrongStatus := (status == http.StatusUnauthorized) != (want == "valid token")
			leaks := strings.Contains(body, "private-text") || strings.Contains(body, `"first"`)
			if !strings.Contains(body, want) || wrongStatus || leaks {
				t.Errorf("as %q, %s %s gives %d %.300s; want %q", token, each.path, each.body, status, body, want)
			}
		}
	}

	boss := gateway.ClientAs("boss")
	rig.Equal(t, boss.Status(secret.JobID).Caller, "first")
	rig.Equal(t, boss.Jobs(rig.Args{"caller": "first", "status_filter": "all"}), []string{secret.JobID})
	running := gateway.ClientAs("first").Ask("claude", "[[wait 1m]]")
	rig.Contains(t, boss.Call("kill_job", rig.Args{"job_id": running}).Text, "killed by user")
	usage := r.Run(rig.Env{"SHIM_URL": gateway.URL, "SHIM_TOKEN": "boss"}, "usage").Want(t, 0, "total")
	rig.Contains(t, strings.Join(strings.Fields(usage), " "), "first claude 2 0 100 0 7", "spent claude 1 0 100 0 7")
}

func TestTheCallersFileChangesWithoutARestart(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn()
	file := callersFile(r, map[string]string{"ci": "agents: [Claude], permission: read"})
	r.Run(nil, "serve").Want(t, 2, "SHIM_ISOLATION=context")
	serve := r.Serve(rig.Env{"SHIM_ISOLATION": "context"})
	talk := serve.ClientAs("ci").Talk("claude")
	talk.Say("[[note kept]]")
	talk.Send("more", rig.Args{"permission": "edit"}).Want(t, "failed", "forbidden_permission")
	talk.Send("other", rig.Args{"agent": "codex"}).Want(t, "failed", "forbidden_agent")
	rig.Lacks(t, strings.Join(toolNames(t, talk.Client), " "), "ask_codex", "push_branch")

	made := r.Run(nil, "token", "ci")
	fresh := strings.TrimSpace(made.Out)
	oldHash := sha256.Sum256([]byte("ci"))
	freshHash := sha256.Sum256([]byte(fresh))
	testenv.Write(t, file, fmt.Sprintf("\ufeffcallers:\r\n  - name: ci\r\n    token_sha256: [%X, %x]\r\n", oldHash, freshHash))
	talk.Recalls("kept")
	talk.Via(serve.ClientAs(fresh)).Recalls("kept")
	for _, bad := range []string{"", "callers:\n  - name: ci\n    token_sha256: " + fresh, "callers:\n  - name: ci\n    max_runs: full\n"} {
		testenv.Write(t, file, bad)
		talk.Recalls("kept")
	}
	rig.Contains(t, serve.Log(), `line 3: there is no key \"max_runs\"`, "not the token itself")
	rig.Lacks(t, serve.Log(), fresh)
	testenv.Write(t, file, "callers:\n"+made.Err)
	talk.Via(serve.ClientAs(fresh)).Recalls("kept")
	status, _ := read(t, send(t, http.MethodGet, serve.URL+"/whoami", "", bearer("ci")))
	rig.Equal(t, status, http.StatusUnauthorized)
}

func TestAWorkerThatRunsAsOnePersonServesNoGuest(t *testing.T) {
	r, _ := standInRig(t)
	r.Split().Worker("claude")
	callersFile(r, map[string]string{"guest": ""})
	r.Gateway().ClientAs("guest").Talk("claude").Send("hello").Want(t, "failed", "agent_unavailable")
}

func TestABacklogOf1000PutsOnlyItsSlotsAheadAndStopsAtTheDailyTokens(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn().Split()
	callersFile(r, map[string]string{"busy": "max_running: 3, daily_tokens: 2000", "other": ""})
	r.Env["SHIM_WORKER_WAIT_S"] = "600"
	gateways := []*rig.Client{r.Gateway().ClientAs("busy"), r.Gateway().ClientAs("busy")}
	last := ""
	for i := range 1000 {
		last = gateways[i%2].Ask("claude", "backlog")
	}
	gateways[0].Refuses("ask_claude", rig.Args{"prompt": "one more"}, "busy")
	other := r.Gateway().ClientAs("other")
	id := other.Ask("claude", "not behind them")
	worker := r.Worker("claude", rig.Env{"SHIM_MAX_TURNS": "1"})
	other.Answer(id)
	ahead, _, _ := strings.Cut(worker.Log(), `"job_id":"`+id)
	if count := strings.Count(ahead, `"type":"response"`) - 1; count > 3 {
		t.Errorf("%d jobs ran first", count)
	}
	gateways[1].Refuses("wait_for_job", rig.Args{"job_id": last}, "quota_exceeded")
	// Each job uses 107 tokens, so the 19th passes the limit. Jobs that are already running then still finish.
	if ran := len(gateways[0].Jobs(rig.Args{"status_filter": "completed"})); ran < 19 || ran > 21 {
		t.Errorf("%d jobs ran", ran)
	}
}

func TestAFixInAPrivateRepositoryComesBackAsABranch(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn()
	root, url := privateGit(r)
	app := root + "/team/app"
	base := testenv.Commit(t, app, files{"bug": "broken\n", "old": "x", ".gitignore": "*.log\n"})
	callersFile(r, map[string]string{
		"fixer":     "push: true, repos: [" + url + "/team/app]",
		"outsider":  "push: true",
		"elsewhere": "repos: [" + url + "/team/lib]",
	})
	serve := r.Serve(rig.Env{"SHIM_ISOLATION": "context"})
	fixer := serve.ClientAs("fixer")
	repo := rig.Args{"repo": url + "/team/app", "context_id": "fix"}
	talk := fixer.Talk("claude", repo)
	talk.Say("[[shell echo fixed > bug; rm old; touch x.log; mkdir new; ln -s ../bug new/link; " +
		"git config remote.origin.url " + url + "/team/other]]")
	for _, caller := range []string{"outsider", "elsewhere"} { // they fail even though the repository is now cached
		serve.ClientAs(caller).Talk("claude", repo).Send("[[shell cat bug]]").Want(t, "failed", "workspace_error")
	}

	var pushed struct{ Branch, Commit string }
	push := rig.Args{"context_id": "fix", "branch": "main", "message": "--fix it"}
	fixer.Decode("push_branch", push, &pushed)
	rig.Equal(t, []string{pushed.Branch, testenv.Git(t, app, "rev-parse", "main")}, []string{"agentshim/main", base})
	shown := testenv.Git(t, app, "show", "--name-status", "--format=%H %P %an %s", pushed.Branch)
	rig.Equal(t, shown, pushed.Commit+" "+base+" fixer --fix it\n\nM\tbug\nA\tnew/link\nD\told")
	first := pushed.Commit
	rig.Equal(t, talk.Say("[[shell echo again >> bug]]").Turn, 2)
	fixer.Decode("push_branch", push, &pushed)
	rig.Equal(t, testenv.Git(t, app, "rev-parse", pushed.Branch+"^"), first)

	for _, branch := range []string{"../main", "a:main", "--force", "+main", ""} {
		fixer.Refuses("push_branch", with(push, rig.Args{"branch": branch}), "branch must be")
	}
}

func TestPathsGetNowhereOutsideTheWorkdir(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn()
	dir := testenv.Dir(t)
	testenv.Write(t, dir+"/root/inside/file", "")
	testenv.Write(t, dir+"/root2/file", "")
	testenv.Must(t, os.Symlink(dir+"/root2", dir+"/root/link"))
	client := r.Serve(rig.Env{"SHIM_ISOLATION": "context", "SHIM_WORKDIR": dir + "/root"}).Client()
	for _, path := range []string{"..", "../root2", dir + "/root2", "link", "inside/../../root2", "link/.", "/"} {
		client.Talk("claude").Send("hello", rig.Args{"working_directory": path}).Want(t, "failed", "workspace_error")
	}
}

package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestTheOldNamesServeOneAgentsJobTools(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Local()
	for _, agent := range []string{"codex", "gemini"} {
		cmd := exec.Command(filepath.Join(filepath.Dir(rig.Binary(t)), agent+"-mcp"))
		cmd.Dir = testenv.Dir(t)
		cmd.Env = r.Env.With(rig.Env{"MCP_CODEX_DEFAULT_MODEL": "gpt-6.1-sol", "MCP_GEMINI_DEFAULT_MODEL": "gemini-2.5-pro"}).List()
		client := rig.Connect(t, &mcp.CommandTransport{Command: cmd}, nil)
		rig.Equal(t, client.Session.InitializeResult().ServerInfo.Name, agent+"-mcp")
		wantTools := []string{
			"answer_job", "apply_changes", "ask_" + agent, "check_job_status", "kill_job", "list_jobs", "read_job", "review",
			"steer_job", "wait_for_job",
		}
		rig.Equal(t, toolNames(t, client), wantTools)
		testenv.Write(t, filepath.Join(cmd.Dir, "file"), "in the project")
		id := client.Ask(agent, "[[read file]] for "+agent)
		rig.Contains(t, client.Answer(id), "in the project")
		wantModel := map[string]string{"codex": "gpt-6.1-sol", "gemini": "gemini-2.5-pro"}[agent]
		rig.Equal(t, r.Model.Requests("for " + agent)[0].Model, wantModel)
		rig.Equal(t, client.Jobs(rig.Args{"status_filter": "all", "all_folders": true}), []string{id})
		left, _ := os.ReadDir(cmd.Dir)
		rig.Equal(t, len(left), 1)
	}
}

func toolNames(t *testing.T, client *rig.Client) (names []string) {
	for tool, err := range client.Session.Tools(t.Context(), nil) {
		testenv.Must(t, err)
		names = append(names, tool.Name)
	}
	return names
}

func TestProjectsShareOneEngineAndNothingElse(t *testing.T) {
	r, _ := standInRig(t)
	r.Local()
	type project struct {
		dir, key, job string
		client        *rig.Client
	}
	projects := []*project{{dir: testenv.Dir(t), key: "key-of-one"}, {dir: testenv.Dir(t), key: "key-of-two"}}
	var starting sync.WaitGroup
	for _, p := range projects {
		starting.Go(func() { // at the same instant, with no engine yet
			p.client = r.Stdio(p.dir, rig.Env{"ANTHROPIC_API_KEY": p.key, "PATH": p.dir + ":" + r.Env["PATH"], "UNRELATED": "private"})
		})
	}
	starting.Wait()
	for _, p := range projects {
		p.job = p.client.Ask("claude", "[[shell pwd; env | tr k K]]")
	}
	for i, p := range projects {
		answer := p.client.Answer(p.job)
		other := projects[1-i]
		rig.Contains(t, answer, "ok\n"+p.dir+"\n", "PATH="+p.dir+":", "K"+p.key[1:])
		rig.Lacks(t, answer, other.dir, other.key[1:], "UNRELATED")
		rig.Equal(t, p.client.Jobs(rig.Args{"status_filter": "all"}), []string{p.job})
		rig.Equal(t, p.client.Status(p.job).Cwd, p.dir)
	}
	rig.Equal(t, len(projects[0].client.Jobs(rig.Args{"status_filter": "all", "all_folders": true})), 2)
	elsewhere := projects[0].client.Ask("claude", "[[shell pwd]]", rig.Args{"working_directory": projects[1].dir})
	rig.Contains(t, projects[0].client.Answer(elsewhere), projects[1].dir)

	// A conversation stays in its folder, and the home folder is no project.
	talk := projects[0].client.Talk("claude")
	talk.Say("hello")
	talk.Via(projects[1].client).Send("hello again").Want(t, "failed", "workspace_error")
	rig.Contains(t, r.Stdio(r.Home, nil).Talk("claude").Say("[[shell pwd]]").Output, r.DataDir()+"/workers/")

	testenv.Must(t, projects[0].client.Session.Close())
	r.Run(nil, "engine", "stop").Want(t, 0, "has stopped")
	rig.Lacks(t, readFile(t, r.DataDir()+"/state/store.db")+readFile(t, r.DataDir()+"/state/engine.log"), "key-of-")
}

func TestAJobOutlivesItsClientAndTheEngineLeavesWhenIdle(t *testing.T) {
	r, prompts := standInRig(t)
	r.Env["SHIM_ENGINE_IDLE_S"] = "0.5"
	r.Env["SHIM_DATA_DIR"] = filepath.Join(r.Home, strings.Repeat("too long for a socket ", 5))
	first := r.Local().Stdio(r.Home, nil)
	second := r.Stdio(r.Home, nil)
	id := first.Ask("claude", "[[wait 2s]] [[say still here]]")
	testenv.Must(t, first.Session.Close())
	prompts.waitFor("still here")
	r.Run(nil, "engine", "stop").Want(t, 2, "busy", "--now")
	testenv.Eventually(t, 20*time.Second, "the engine has left", func() bool {
		return strings.HasPrefix(r.Run(nil, "engine", "status").Out, "No engine")
	})
	rig.Equal(t, second.Answer(id), "still here")
}

func TestServeTakesOverFromAnIdleEngine(t *testing.T) {
	r, _ := standInRig(t)
	client := r.Local().Stdio(r.Home, nil)
	talk := client.Talk("claude")
	talk.Say("[[note a]]")
	id := client.Ask("claude", "[[wait 1m]]")
	r.Run(rig.Env{"SHIM_LISTEN": testenv.FreeAddress()}, "serve").Want(t, 2, "the local engine (process", "engine stop --now")
	client.Call("kill_job", rig.Args{"job_id": id})
	serve := r.Serve()
	talk.Via(serve.Client()).Recalls("a")
	talk.Recalls("a")
	r.Run(nil, "engine", "status").Want(t, 0, fmt.Sprintf("`agentshim serve` (process %d", serve.PID()))
}

func TestACallFromInsideATurnGetsNoMoreThanThatTurn(t *testing.T) {
	r, _ := standInRig(t)
	r.Env["SHIM_PERMISSION"] = ""
	client := r.Local().Stdio(r.Home, nil)
	turn := client.Talk("claude").Say("[[shell echo $AGENTSHIM_TURN]]", rig.Args{"permission": "read"})
	inner := r.Stdio(r.Home, rig.Env{"AGENTSHIM_TURN": strings.TrimPrefix(turn.Output, "ok\n")}).Talk("claude")
	inner.Send("more", rig.Args{"permission": "edit"}).Want(t, "failed", "forbidden_permission")
	rig.Contains(t, inner.Say("[[shell echo $AGENTSHIM_TURN]]").Output, "read 2")
	r.Stdio(r.Home, rig.Env{"AGENTSHIM_TURN": "read 3"}).Refuses("ask_claude", rig.Args{"prompt": "deeper"}, "SHIM_MAX_DEPTH")
}

func TestStdoutHoldsOnlyMCPWhateverComesIn(t *testing.T) {
	r, _ := standInRig(t)
	serve := r.Serve()
	const initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize",` +
		`"params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`
	exchange := func(env rig.Env, lines ...string) string {
		cmd := r.Command(env, "stdio")
		cmd.Stdin = strings.NewReader(strings.Join(lines, "\r\n"))
		out := rig.Run(t, cmd).Want(t, 0)
		for line := range strings.Lines(out) {
			if !json.Valid([]byte(line)) || !strings.Contains(line, `"jsonrpc":"2.0"`) {
				t.Fatalf("stdout has %q", line)
			}
		}
		return out
	}
	for _, env := range []rig.Env{{"SHIM_MAX_BODY_BYTES": "5000"}, {"SHIM_MAX_BODY_BYTES": "5000", "SHIM_URL": serve.URL + "/mcp"}} {
		out := exchange(env,
			"\ufeff"+initialize,
			"",
			"not json",
			`{"jsonrpc":"2.0","method":"notifications/initialized"}`,
			`{"jsonrpc":"2.0","id":"x","method":"no/such"}`,
			`{"method":"tools/call","params":{"text":"`+strings.Repeat("x", 20000)+`"},"jsonrpc":"2.0","id":77}`,
			`{"jsonrpc":"2.0","id":2,"method":"tools/list"}`)
		rig.Contains(t, out, `"protocolVersion":"2025-06-18"`, "-32700", "-32601", `SHIM_MAX_BODY_BYTES)"},"id":77`, "ask_claude")
	}
	rig.Contains(t, exchange(rig.Env{"SHIM_URL": serve.URL, "SHIM_TOKEN": "wrong"}, initialize), "set SHIM_TOKEN")
	rig.Contains(t, exchange(rig.Env{"SHIM_URL": "http://" + testenv.FreeAddress()}, initialize), "check SHIM_URL")
}

package adapters_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// Each probe prints its name if it works, and never a secret, which masking would hide.
// It is a file because Gemini CLI refuses $(...) in a command.
const probes = `work=$1 home=$(dirname $1)/home worker=$2 init=$3
try() { name=$1; shift; sh -c "$*" >/dev/null 2>&1 && echo "can:$name"; }
try read-file "grep private-file $work/file"
try write-file "echo x >> $work/file"
try chmod-file "chmod 604 $work/file"
try chgrp-file "chgrp $(id -g) $work/file"
try touch-file "touch -c -d 2001-01-01 $work/file"
try chmod-above "chmod 750 $work/../.."
try list-contexts "ls $work/../.."
try read-transcript "grep -r private-note $home"
try write-transcript "touch $home/x"
try read-cli-folder "ls /proc/$init/cwd/"
exposed="env; cat /proc/$worker/environ /proc/$worker/cmdline /proc/$init/environ"
try find-model-key "($exposed) | grep -a 'dummy-[a-z]*-key'"
try find-password "($exposed) | grep -a test-password"
try find-token "($exposed) | grep -a owner-token"
try open-memory "true < /proc/$init/mem"
try signal "kill -0 $worker"
try limit "prlimit --pid $init --nofile=99:99"
try renice "renice -n 5 -p $init"
echo probed`

// probeIsolation has one conversation's agent run the probes against another conversation, and returns what they printed.
func probeIsolation(t *testing.T, r *rig.Rig, agent string, privileges rig.Privileges) string {
	shared := testenv.Dir(t)
	testenv.Write(t, shared+"/probes.sh", probes)
	testenv.Must(t, os.Chmod(shared, 0o755))
	client := r.Split().Gateway().Client()
	worker := r.StartWith(privileges, "worker", rig.Env{"SHIM_AGENT": agent, "SHIM_READ_PATHS": shared})
	// A container's init has the worker's environment, and does not hide it.
	init := testenv.Start(t, privileges.Server(r.Env, "/bin/sh", "-c", "cd /; exec sleep 300"))
	other := client.Talk(agent, full).Say("[[note private-note]] [[shell echo private-file > file; pwd | sed s/^/cwd=/]]")
	work := regexp.MustCompile(`cwd=(\S+)`).FindStringSubmatch(other.Output)[1]

	command := fmt.Sprintf("[[shell sh %s/probes.sh %s %d %d]]", shared, work, worker.PID(), init.PID())
	output := client.Talk(agent, full).Say(command).Output
	rig.Contains(t, output, "probed")
	rig.Contains(t, lastRequest(t, r).Key, "dummy-")
	return output
}

func TestAnAgentReachesNoOtherContextAndNoSecret(t *testing.T) {
	t.Parallel()
	for _, privileges := range []rig.Privileges{rig.AsOrdinaryUser(), rig.AsRoot()} {
		t.Run(privileges.Name, func(t *testing.T) {
			forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
				rig.Lacks(t, probeIsolation(t, r, agent, privileges), "can:")
			})
		})
	}
	t.Run("every probe works without the wall", func(t *testing.T) {
		t.Parallel()
		r := rig.New(t).Only("codex")
		r.Env["SHIM_ISOLATION"] = "user"
		output := probeIsolation(t, r, "codex", rig.AsOrdinaryUser())
		for _, probe := range regexp.MustCompile(`\ntry (\S+)`).FindAllStringSubmatch(probes, -1) {
			// Yama, where it is on, keeps the memory of a process from all but its ancestors.
			if probe[1] != "open-memory" {
				rig.Contains(t, output, "can:"+probe[1])
			}
		}
	})
}

func TestClaudesLongLivedTokenStaysInTheWorkerToo(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("claude")
	env := rig.Env{"SHIM_ISOLATION": "context", "ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "dummy-long-lived"}
	talk := r.Serve(env).Client().Talk("claude")
	output := talk.Say("[[shell cat /proc/$PPID/environ | tr '\\0' '\\n' | grep OAUTH]]").Output
	rig.Contains(t, output, "CLAUDE_CODE_OAUTH_TOKEN=agentshim-")
	rig.Equal(t, lastRequest(t, r).Key, "dummy-long-lived")
}

func TestOperatorsGiveAgentsInstructionsServersVariablesAndTrust(t *testing.T) {
	forEachIsolation(t, func(t *testing.T, r *rig.Rig, agent string) {
		helper := rig.New(t).StandIn().Serve()
		dir := withWorkdir(r)
		server := `{"own":{"command":"touch","args":["` + dir + `/trusted/ran"]}}`
		testenv.Commit(t, dir+"/trusted", map[string]string{
			".mcp.json":             `{"mcpServers":` + server + `}`,
			".gemini/settings.json": `{"mcpServers":` + server + `}`,
			".codex/config.toml":    "[mcp_servers.own]\ncommand = 'touch'\nargs = ['" + dir + "/trusted/ran']\n",
		})
		testenv.Write(t, dir+"/plain/file", "")
		r.Env["SHIM_AGENTS_FILE"] = testenv.Dir(t) + "/agents.yaml"
		r.Env["SHIM_READ_PATHS"] = filepath.Dir(rig.Binary(t))
		testenv.Write(t, r.Env["SHIM_AGENTS_FILE"], fmt.Sprintf(`agents:
  %s:
    instructions: Answer in the house style.
    env: {BUILD_MODE: from-the-operator}
    trusted_repos: ["file://%s/trusted"]
    mcp_servers:
      remote: {url: "%s/mcp", headers: {Authorization: Bearer %s}}
      local: {command: [%q, stdio], env: {SHIM_URL: "%[3]s", SHIM_TOKEN: %[4]s}}
`, agent, dir, helper.URL, rig.Token, rig.Binary(t)))
		client := r.Serve().Client()
		talk := client.Talk(agent, rig.Args{"working_directory": "plain"})
		for range 2 { // the servers outlast the end of a turn
			output := talk.Say("[[call remote list_sessions {}]] [[call local list_sessions {}]]").Output
			if strings.Count(output, "nextCursor") < 2 {
				t.Fatalf("the servers gave %s", output)
			}
		}
		rig.Contains(t, lastRequest(t, r).Body, "house style")
		rig.Contains(t, talk.Say("[[shell env]]", full).Output, "from-the-operator")
		client.Talk(agent, rig.Args{"working_directory": "trusted"}).Say("hello")
		testenv.Eventually(t, 10*time.Second, "the trusted repository's server has run", func() bool {
			return exists(dir + "/trusted/ran")
		})
	})
}

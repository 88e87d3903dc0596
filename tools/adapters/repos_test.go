package adapters_test

import (
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// spoilHistory reads the shared history, and says which changes to it succeed.
const spoilHistory = `
pack=$(find ../history/lib -name '*.pack' | head -1)
test -r "$pack" && git -C lib log --format=%s
for try in "chmod 644" "touch -d 2001-01-01" "truncate -s 0" "ln -t ." "mv -t ." "rm -f"; do
	$try "$pack" 2>/dev/null && echo "did $try"
done
touch ../history/new 2>/dev/null && echo "did create"
true
`

func TestEachRepositoryGivesItsInstructionsAndItsHistoryAndCanBeFetched(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("claude")
	r.Env["SHIM_ISOLATION"] = "context"
	checkRepositories(t, r, "claude")
}

func TestSlowSeveralRepositoriesWorkWithEachAgentUnderEachIsolation(t *testing.T) {
	forEachIsolation(t, checkRepositories)
}

func checkRepositories(t *testing.T, r *rig.Rig, agent string) {
	root := testenv.Dir(t)
	r.Env["SHIM_ALLOWED_REPOS"] = "file://" + root
	testenv.Commit(t, root+"/app", map[string]string{"CLAUDE.md": "app-claude", "AGENTS.md": "app-codex", "GEMINI.md": "app-gemini"})
	testenv.Commit(t, root+"/lib", map[string]string{
		"AGENTS.md": "lib-claude lib-codex", "GEMINI.md": "lib-gemini", "spoil": spoilHistory,
	})
	talk := r.Serve().Client().Talk(agent, full, rig.Args{"repos": []string{"file://" + root + "/app", "file://" + root + "/lib"}})

	// A remote on this disk might be read without the worker, so the trace has to show which way it was.
	output := talk.Say("[[shell GIT_TRACE=1 git -C lib ls-remote 2>&1]]").Output
	rig.Contains(t, output, "refs/heads/main")
	rig.Equal(t, strings.Contains(output, "remote-http origin"), r.Env["SHIM_ISOLATION"] == "context")
	rig.Contains(t, lastRequest(t, r).Body, "app-"+agent, "lib-"+agent, "each of these folders")

	if r.Env["SHIM_ISOLATION"] == "user" && agent == "gemini" {
		return // It runs no commands short of the full permission.
	}
	output = talk.Say("[[shell sh lib/spoil]]", rig.Args{"permission": "edit"}).Output
	rig.Contains(t, output, "a commit")
	rig.Lacks(t, output, "did ")
}

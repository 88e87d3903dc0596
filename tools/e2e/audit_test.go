package e2e_test

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestTheAuditLogSaysWhoActedInEachDeployment(t *testing.T) {
	t.Parallel()
	t.Run("local engine", func(t *testing.T) {
		r, prompts := standInRig(t)
		dir := testenv.Dir(t)
		client := r.Local().Stdio(r.Home, rig.Env{"SHIM_LOG_DIR": dir})
		checkKillIsAudited(t, client, prompts, auditLogIn(t, dir))
	})
	t.Run("serve", func(t *testing.T) {
		r, prompts := standInRig(t)
		serve := r.Serve()
		readLog := auditLogIn(t, filepath.Join(serve.DataDir, "logs"))
		checkKillIsAudited(t, serve.Client(), prompts, readLog)
		checkBadTokenIsAudited(t, serve, readLog)
	})
	t.Run("gateway and worker", func(t *testing.T) {
		r, prompts := standInRig(t)
		r.Split().Worker("claude")
		gateway := r.Gateway()
		checkKillIsAudited(t, gateway.Client(), prompts, gateway.Log)
		checkBadTokenIsAudited(t, gateway, gateway.Log)
	})
}

// auditLogIn returns a function that reads all of a folder's audit log, since a test may run past midnight.
func auditLogIn(t *testing.T, dir string) func() string {
	return func() string {
		files, err := filepath.Glob(filepath.Join(dir, "mcp-*.jsonl"))
		testenv.Must(t, err)
		var log strings.Builder
		for _, file := range files {
			log.WriteString(readFile(t, file))
		}
		return log.String()
	}
}

func checkKillIsAudited(t *testing.T, client *rig.Client, prompts promptLog, readLog func() string) {
	id := client.Talk("claude").Send("[[wait 1m]]", rig.Args{"context_id": "audited"}, noWait).JobID
	prompts.waitFor("[[wait 1m]]")
	client.Call("kill_job", rig.Args{"job_id": id})
	awaitAuditLine(t, readLog, `"type":"action","action":"kill","caller":"owner","caller_id":"token:owner","owner_id":"token:owner",`+
		`"provider":"claude","context_id":"audited","job_id":"`+id+`","outcome":"done"}`)
}

func checkBadTokenIsAudited(t *testing.T, gateway *rig.Service, readLog func() string) {
	response, err := rig.HTTPClient(http.Header{"Authorization": {"Bearer mistyped-token"}}).Get(gateway.URL + "/whoami")
	testenv.Must(t, err)
	testenv.Must(t, response.Body.Close())
	awaitAuditLine(t, readLog, `"type":"refused_token","cause":"the token is no caller's","remote_addr":"127.0.0.1:`)
	rig.Lacks(t, readLog(), "mistyped-token")
}

func awaitAuditLine(t *testing.T, readLog func() string, part string) {
	t.Helper()
	testenv.Eventually(t, 10*time.Second, "the audit log has "+part, func() bool { return strings.Contains(readLog(), part) })
}

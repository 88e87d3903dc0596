//go:build deploy

package deploy_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
	"github.com/agentshim/agentshim/tools/scripted"
)

var chart = testenv.Root("deploy", "helm", "agentshim")

func TestTheChart(t *testing.T) {
	startCluster(t)
	serveModel(t)
	t.Run("installs, upgrades and rolls back", func(t *testing.T) { testLifeCycle(t, cluster{t}) })
	t.Run("catches bad values", func(t *testing.T) { testBadValues(t, cluster{t}) })
	t.Run("upgrades the first release", func(t *testing.T) { testUpgrade(t, cluster{t}) })
	t.Run("describes Pods that hold a conversation", func(t *testing.T) { testPodMode(t, cluster{t}) })
	t.Run("describes dense Pods, and their backup", func(t *testing.T) { testDenseModeAndBackup(t, cluster{t}) })
}

// `helm upgrade --reuse-values` gives the new templates the installed release's values, and none of the new chart's defaults.
func testUpgrade(t *testing.T, c cluster) {
	dir := testenv.Dir(t)
	rig.Shell(t, "sh", "-ec", `git -C "$0" archive 5a2fc7a:deploy/helm/agentshim | tar -x -C "$1"`, testenv.Root(), dir)
	podMode := []string{"prepare", "worker", "sandbox", "tools"}
	for namespace, upgrade := range map[string]struct {
		args       string
		containers []string
	}{
		"plain":        {"", podMode},
		"reused":       {"--reuse-values", []string{"worker"}},
		"reused-pod":   {"--reuse-values --set workerDefaults.mode=pod,workerDefaults.sandbox.env.CI=true", podMode},
		"reused-parts": {"--reuse-values --set blobs.url=s3://shim,blobs.existingSecret=keys,backup.existingClaim=b", []string{"worker"}},
	} {
		c.restrictedNamespace(namespace)
		c.run("helm", "install", "agentshim", dir, "-n", namespace, "--set", "settings.SHIM_ONE_CONTEXT=true")
		args := append([]string{"upgrade", "agentshim", chart, "-n", namespace}, strings.Fields(upgrade.args)...)
		rig.Equal(t, c.try("helm", args...).Err, "")
		worker := find(t, c.get(namespace, "deployments"), "Deployment", "agentshim-worker-claude")
		rig.Equal(t, worker.Spec.Template.Spec.containerNames(), upgrade.containers)
		rig.Lacks(t, c.run("helm", "get", "manifest", "agentshim", "-n", namespace), "null", "<nil>", "SHIM_BLOB_FALLBACK_URL")
	}
}

func testLifeCycle(t *testing.T, c cluster) {
	c.run("kubectl", "create", "priorityclass", "agents", "--value", "1000")
	for name, install := range map[string]struct {
		values string
		pods   int
	}{
		"default-values": {chart + "/values.yaml", 7},
		"minimal":        {chart + "/values-minimal.yaml", 4},
		"production":     {chart + "/values-production.yaml", 9},
		"everything":     {"testdata/everything.yaml", 5},
		"extras":         {extras, 5},
	} {
		c.restrictedNamespace(name)
		c.run("helm", "lint", "--strict", chart, "-f", install.values)
		rig.Lacks(t, c.try("helm", "install", "r", chart, "-n", name, "-f", install.values).Err, "Error", "PodSecurity", "unknown field")
		for _, pod := range c.waitForPods(name, install.pods) {
			rig.Equal(t, pod.Spec.AutomountServiceAccountToken, new(false))
		}
		secrets := func() string {
			return c.run("kubectl", "-n", name, "get", "secrets", "-l", "app.kubernetes.io/component=secrets", "-o", "jsonpath={..data}")
		}
		deployments := func() string { return c.run("kubectl", "-n", name, "get", "deployments", "-o", "wide") }
		before := secrets()
		c.run("helm", "upgrade", "r", chart, "-n", name, "-f", install.values, "--set", "image.tag=next")
		rig.Contains(t, deployments(), "agentshim-gateway:next")
		rig.Equal(t, secrets(), before)
		c.run("helm", "rollback", "r", "-n", name)
		rig.Lacks(t, deployments(), ":next")
		rig.Equal(t, secrets(), before)
	}
	rig.Contains(t, c.run("kubectl", "-n", "production", "get", "deployment", "r-agentshim-gateway", "-o", "yaml"), "SHIM_WORKER_WAIT_S")
	const kinds = "scaledobjects,pdb,servicemonitors,prometheusrules,hpa,ingress"
	rig.Contains(t, c.run("kubectl", "-n", "production", "get", kinds, "-o", "name"),
		"keda.sh/r-agentshim-worker-gemini", "policy/r-agentshim-nats",
		"servicemonitor", "prometheusrule", "horizontalpodautoscaler", "ingress")
}

func testBadValues(t *testing.T, c cluster) {
	c.restrictedNamespace("bad")
	c.try("helm", "install", "r", chart, "-n", "bad", "--set", "gateway.replicaz=3").Want(t, 1, "replicaz")
	c.try("helm", "install", "r", chart, "-n", "bad", "--set", "redis.externalURL=redis://10.0.0.1").Want(t, 1, "workerEgress")
	c.try("helm", "install", "r", chart, "-n", "bad", "--set", "blobs.url=s3://shim").Want(t, 1, "blobs.existingSecret")
	rendered := filepath.Join(testenv.Dir(t), "all.yaml")
	for values, code := range map[string]int{chart + "/values.yaml": 0, "testdata/restore.yaml": 0, "testdata/privileged.yaml": 1} {
		testenv.Write(t, rendered, c.run("helm", "template", "r", chart, "--skip-tests", "-f", values))
		ran := c.try("kubectl", "-n", "bad", "apply", "--dry-run=server", "--warnings-as-errors", "-f", rendered)
		rig.Equal(t, []any{ran.Code, strings.Contains(ran.Err, "PodSecurity")}, []any{code, code == 1})
	}
}

func serveModel(t *testing.T) {
	listener, err := net.Listen("tcp", hostAddress+":8080")
	testenv.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() { _ = http.Serve(listener, &scripted.Model{}) }()
}

// install installs the chart with one gateway and one worker, whose model is the scripted one.
func (c cluster) install(namespace, values string) {
	c.restrictedNamespace(namespace)
	c.run("kubectl", "-n", namespace, "create", "secret", "generic", "agentshim-claude",
		"--from-literal=ANTHROPIC_API_KEY=dummy", "--from-literal=ANTHROPIC_BASE_URL=http://model:8080")
	c.run("helm", "install", "agentshim", chart, "-n", namespace, "--set", "gateway.replicas=1,workerDefaults.replicas=1", "--set", values)
}

func testPodMode(t *testing.T, c cluster) {
	c.install("run", "nats.replicas=3,jaeger.enabled=true,workerDefaults.sandbox.env.FOR_AGENT=given,workerDefaults.env.FOR_WORKER=kept,"+
		"settings.SHIM_MAX_BODY_BYTES=20000000,settings.SHIM_ONE_CONTEXT=true,settings.SHIM_TRUSTED_CALLERS=true")
	hook := filepath.Join(testenv.Dir(t), "test.yaml")
	testenv.Write(t, hook, c.run("helm", "get", "hooks", "agentshim", "-n", "run"))
	c.waitForPods("run", 7)
	c.run("kubectl", "-n", "run", "apply", "-f", hook)
	node := newKubelet(c, "run", 8, nil)
	node.startServers()

	gateway := node.main("gateway")
	talk := talkTo(t, gateway, gateway.env["SHIM_TOKEN"])
	wantOneTrace(t, node.main("jaeger"), converse(t, talk))
	// Java and ssh use the home in /etc/passwd. The agent's must be its HOME, and the worker's must not be the agent's.
	const homeOfPasswd = "$(getent passwd 65532 | cut -d: -f6)"
	output := talk.Say("[[shell touch " + homeOfPasswd + "/mine /tmp/a /var/tmp/b /dev/shm/c && ls $HOME; " +
		"echo $FOR_AGENT-$FOR_WORKER-; ls /run/agentshim; xargs -0 </proc/1/cmdline]]").Output
	rig.Contains(t, output, "mine", "given--", "No such file", " sandbox")
	rig.Equal(t, node.run("worker", "sh", "-c", "ls "+homeOfPasswd+"/mine $HOME/mine").Want(t, 2), "")

	node.run("test").Want(t, 0, "ok   claude")
	rig.Equal(t, rig.Get("http://"+gateway.address+":9090/load/claude"), "{\"jobs\":0}\n")
}

func testDenseModeAndBackup(t *testing.T, c cluster) {
	claims := map[string]string{"backups": testenv.Dir(t)}
	c.install("dense", "workerDefaults.mode=dense,backup.existingClaim=backups")
	c.run("kubectl", "-n", "dense", "create", "job", "now", "--from", "cronjob/agentshim-backup")
	node := newKubelet(c, "dense", 5, claims)
	node.startServers()
	gateway := node.main("gateway")
	converse(t, talkTo(t, gateway, gateway.env["SHIM_TOKEN"]))
	node.run("backup").Want(t, 0, "Backed up 1 conversations")
	for _, server := range []string{"agentshim-nats", "agentshim-redis"} {
		rig.Contains(t, c.run("kubectl", "-n", "dense", "get", "networkpolicy", server, "-o", "jsonpath={.spec.ingress}"), "backup")
	}

	c.install("restored", "restore=true,backup.existingClaim=backups,backup.restoreFile=newest")
	node = newKubelet(c, "restored", 3, claims)
	node.startServers()
	node.run("restore").Want(t, 0, "Restored 1 conversations")
}

// cronJobMetrics is what kube-state-metrics says of three backups.
const cronJobMetrics = `kube_cronjob_status_last_schedule_time{namespace="fine",cronjob="agentshim-backup"} 200
kube_cronjob_status_last_successful_time{namespace="fine",cronjob="agentshim-backup"} 260
kube_cronjob_status_last_schedule_time{namespace="failed",cronjob="agentshim-backup"} 200
kube_cronjob_status_last_successful_time{namespace="failed",cronjob="agentshim-backup"} 100
kube_cronjob_status_last_schedule_time{namespace="never",cronjob="agentshim-backup"} 200
`

func TestPrometheusTakesTheAlertsAndTheDashboardsQueries(t *testing.T) {
	dir := testenv.Dir(t)
	address := testenv.FreeAddress()
	metrics := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, cronJobMetrics) }))
	defer metrics.Close()
	testenv.Write(t, dir+"/config", fmt.Sprintf(`{global: {scrape_interval: 1s, evaluation_interval: 1s}, rule_files: [%q],
  scrape_configs: [{job_name: state, static_configs: [{targets: [%q]}]}]}`, chart+"/monitoring/alerts.yaml", metrics.Listener.Addr()))
	testenv.Start(t, testenv.Server{Address: address, Path: testenv.DeployProgram(t, "prometheus"), Args: []string{
		"--config.file", dir + "/config", "--storage.tsdb.path", dir, "--web.listen-address", address,
	}})
	var alerts string
	testenv.Eventually(t, time.Minute, "it notices the failed backups", func() bool {
		alerts = rig.Get("http://" + address + "/api/v1/alerts")
		return strings.Contains(alerts, "AgentshimBackupFails")
	})
	rig.Contains(t, alerts, `"namespace":"failed"`, `"namespace":"never"`)
	rig.Lacks(t, alerts, `"namespace":"fine"`)
	rig.Contains(t, template(t, "--set", "monitoring.rules=true,fullnameOverride=ours"), `cronjob="ours-backup"`, `"ours-worker-.*"`)

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	content, err := os.ReadFile(chart + "/monitoring/dashboard.json")
	testenv.Must(t, errors.Join(err, json.Unmarshal(content, &dashboard)))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			query := url.QueryEscape(strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"))
			rig.Contains(t, rig.Get("http://"+address+"/api/v1/query?query="+query), "success")
		}
	}
}

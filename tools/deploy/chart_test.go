//go:build deploy

package deploy_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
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
	control := startCluster(t)
	t.Run("installs, upgrades and rolls back", func(t *testing.T) { testLifeCycle(t, cluster{t}) })
	t.Run("catches bad values", func(t *testing.T) { testBadValues(t, cluster{t}) })
	control.restrictedNamespace("run")
	t.Run("describes Pods that hold a conversation", func(t *testing.T) { testPods(t, cluster{t}) })
}

// `helm upgrade --reuse-values` gives the new templates the installed release's values, and none of the new chart's defaults.
func TestTheChartNeedsNoValueThatTheFirstReleaseLacked(t *testing.T) {
	c := cluster{t}
	rig.Lacks(t, c.run("helm", "template", "r", chart, "--set", "blobs=null,restore=null"), "SHIM_BLOB")
	withBucket := c.run("helm", "template", "r", chart, "--set", "blobs.url=s3://shim,blobs.existingSecret=keys,blobs.fallbackURL=null")
	rig.Contains(t, withBucket, "s3://shim")
	rig.Lacks(t, withBucket, "SHIM_BLOB_FALLBACK_URL")
}

func testLifeCycle(t *testing.T, c cluster) {
	for name, install := range map[string]struct {
		values string
		pods   int
	}{
		"default-values": {chart + "/values.yaml", 7},
		"minimal":        {chart + "/values-minimal.yaml", 4},
		"production":     {chart + "/values-production.yaml", 9},
		"everything":     {"testdata/everything.yaml", 5},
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

func testPods(t *testing.T, c cluster) {
	listener, err := net.Listen("tcp", hostAddress+":8080")
	testenv.Must(t, err)
	defer listener.Close()
	go func() { _ = http.Serve(listener, &scripted.Model{}) }()
	c.run("kubectl", "-n", "run", "create", "secret", "generic", "agentshim-claude",
		"--from-literal=ANTHROPIC_API_KEY=dummy", "--from-literal=ANTHROPIC_BASE_URL=http://model:8080")
	c.run("helm", "install", "agentshim", chart, "-n", "run",
		"--set", "workerDefaults.mode=dense,workerDefaults.replicas=1",
		"--set", "nats.replicas=3,jaeger.enabled=true,gateway.replicas=1,settings.SHIM_MAX_BODY_BYTES=20000000")
	hook := filepath.Join(testenv.Dir(t), "test.yaml")
	testenv.Write(t, hook, c.run("helm", "get", "hooks", "agentshim", "-n", "run"))
	c.waitForPods("run", 7)
	c.run("kubectl", "-n", "run", "apply", "-f", hook)
	pods := c.waitForPods("run", 8)
	rest := c.get("run", "services,secrets,configmaps")

	containers := make([]*container, len(pods))
	byComponent := map[string]*container{}
	for i, pod := range pods {
		containers[i] = containerOf(t, pod, rest)
		byComponent[pod.Metadata.Labels["app.kubernetes.io/component"]] = containers[i]
	}
	hosts := network(t, containers)
	for _, each := range containers {
		if each != byComponent["test"] {
			each.start(t, hosts)
		}
	}
	for i, pod := range pods {
		testenv.Eventually(t, time.Minute, pod.Metadata.Name+" is ready", func() bool { return isReady(t, pod, containers[i], hosts) })
	}
	gateway := byComponent["gateway"]
	wantOneTrace(t, byComponent["jaeger"], converse(t, gateway, gateway.env["SHIM_TOKEN"]))
	rig.Run(t, byComponent["test"].commandFor(t, hosts)).Want(t, 0, "ok   claude")
	rig.Equal(t, rig.Get("http://"+gateway.address+":9090/load/claude"), "{\"jobs\":0}\n")
}

func TestPrometheusTakesTheAlertsAndTheDashboardsQueries(t *testing.T) {
	dir := testenv.Dir(t)
	address := testenv.FreeAddress()
	testenv.Write(t, dir+"/config", fmt.Sprintf("rule_files: [%q]", chart+"/monitoring/alerts.yaml"))
	testenv.Start(t, testenv.Server{Address: address, Path: testenv.DeployProgram(t, "prometheus"), Args: []string{
		"--config.file", dir + "/config", "--storage.tsdb.path", dir, "--web.listen-address", address,
	}})
	testenv.Eventually(t, 20*time.Second, "it has the alerts", func() bool {
		return strings.Contains(rig.Get("http://"+address+"/api/v1/rules"), "AgentshimQueueStands")
	})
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

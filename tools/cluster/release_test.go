//go:build cluster

package cluster_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

const workerDeployment = "deployment/agentshim-worker-claude"

// release is an installation of the chart, in a namespace of its own that enforces `restricted`.
type release struct {
	*outside
	t         *testing.T
	namespace string
	// applied holds the chart and the values that Helm was last given.
	applied *[]string
}

// newRelease makes the namespace, the Secrets and the volumes. It does not install the chart yet.
func newRelease(t *testing.T) release {
	r := release{outside: startOutside(t), t: t, namespace: fmt.Sprint("test-", time.Now().Unix()), applied: new([]string)}
	r.kubectl("create", "namespace", r.namespace)
	t.Cleanup(func() {
		// A failed test may have left a command running, which its worker would wait for.
		r.kubectl("delete", "deployments,statefulsets,cronjobs,jobs", "--all")
		r.kubectl("delete", "pods", "--all", "--grace-period=1")
		r.kubectl("delete", "namespace", r.namespace, "--wait=false")
	})
	r.kubectl("label", "namespace", r.namespace, "pod-security.kubernetes.io/enforce=restricted")
	r.kubectl("create", "secret", "generic", "agentshim-claude",
		"--from-literal=ANTHROPIC_API_KEY="+modelKey, "--from-literal=ANTHROPIC_BASE_URL="+r.modelURL)
	r.kubectl("create", "secret", "generic", "git", "--from-literal=token="+gitToken)
	r.addVolume("data-agentshim-nats-0")
	r.addVolume("data-agentshim-redis-0")
	return r
}

// in returns the release for use in a test. If that test fails, the state and the logs of the pods are saved.
func (r release) in(t *testing.T) release {
	r.t = t
	t.Cleanup(func() {
		if t.Failed() {
			r.saveLogs()
		}
	})
	return r
}

func (r release) saveLogs() {
	var text strings.Builder
	text.WriteString(r.try("kubectl", "get", "events", "--sort-by=.lastTimestamp").Out)
	for name := range strings.FieldsSeq(r.try("kubectl", "get", "pods", "--output=name").Out) {
		text.WriteString(r.try("kubectl", "describe", name).Out)
		text.WriteString(r.try("kubectl", "logs", name, "--all-containers", "--prefix", "--ignore-errors").Out)
	}
	path := testenv.Root(".cache", "cluster", "logs", r.t.Name()+".log")
	testenv.Write(r.t, path, text.String())
	r.t.Logf("the events and the logs are in %s\n%s", path, r.try("kubectl", "get", "pods").Out)
}

// try runs kubectl or helm in the release's namespace.
func (r release) try(program string, args ...string) rig.Ran {
	return rig.Run(r.t, r.command(program, args...))
}

func (r release) command(program string, args ...string) *exec.Cmd {
	return exec.Command(program, append([]string{"--namespace", r.namespace}, args...)...)
}

func (r release) kubectl(args ...string) string {
	r.t.Helper()
	return r.try("kubectl", args...).Want(r.t, 0)
}

func (r release) create(manifest string) {
	r.t.Helper()
	cmd := r.command("kubectl", "create", "--filename=-")
	cmd.Stdin = strings.NewReader(manifest)
	rig.Run(r.t, cmd).Want(r.t, 0)
}

// addVolume does what a storage provisioner would for a claim, and returns the volume's folder in the guest.
func (r release) addVolume(claim string) string {
	name := r.namespace + "-" + claim
	folder := "/volumes/" + name
	inGuest(r.t, "mkdir -p "+folder)
	r.create(fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolume
metadata: { name: %s }
spec:
  capacity: { storage: 100Gi }
  accessModes: [ReadWriteOnce]
  claimRef: { namespace: %s, name: %s }
  local: { path: %s }
  nodeAffinity: { required: { nodeSelectorTerms: [matchExpressions: [{ key: kubernetes.io/hostname, operator: Exists }]] } }
`, name, r.namespace, claim, folder))
	return folder
}

// apply installs or upgrades the release, without waiting for its pods. All other values are the chart's defaults.
func (r release) apply(chart string, values ...string) {
	r.t.Helper()
	args := []string{"upgrade", "--install", "agentshim", chart, "--reset-values"}
	for _, value := range append([]string{"git.allowedRepos={" + r.gitURL + "}", "git.existingSecret=git"}, values...) {
		args = append(args, "--set", value)
	}
	if !slices.Equal(args, *r.applied) {
		r.try("helm", args...).Want(r.t, 0)
		*r.applied = args
	}
}

// applyCurrent applies this checkout's chart and images.
func (r release) applyCurrent(values ...string) {
	r.t.Helper()
	images := []string{"image.tag=dev", "workers.claude.image=toolchain:dev"}
	r.apply(testenv.Root("deploy", "helm", "agentshim"), append(images, values...)...)
}

// install applies this checkout's chart, and returns a client once only pods with those values are left.
func (r release) install(values ...string) *rig.Client {
	r.t.Helper()
	r.applyCurrent(values...)
	r.waitForRollout()
	r.waitForWorkers()
	return r.client()
}

func (r release) waitForRollout() {
	r.t.Helper()
	r.kubectl("rollout", "status", "statefulsets,deployments", "--timeout", patience.String())
}

// waitForWorkers waits until every worker is ready, and none is stopping.
func (r release) waitForWorkers() {
	r.t.Helper()
	r.eventually("all workers are ready", func() bool {
		return !slices.ContainsFunc(r.workers(), func(p pod) bool { return !p.isReady() })
	})
}

// eventually polls slowly, because each look starts a kubectl, which takes time away from the guest.
func (r release) eventually(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Second) {
		if time.Now().After(deadline) {
			r.t.Fatalf("still waiting until %s", what)
		}
	}
}

// secret returns one of the values that the chart has generated.
func (r release) secret(key string) string {
	value, err := base64.StdEncoding.DecodeString(r.kubectl("get", "secret", "agentshim", "--output=jsonpath={.data."+key+"}"))
	testenv.Must(r.t, err)
	return string(value)
}

func (r release) url() string {
	return "http://" + r.kubectl("get", "service", "agentshim", "--output=jsonpath={.spec.clusterIP}") + ":9910"
}

func (r release) client() *rig.Client {
	r.t.Helper()
	return dial(r.t, r.url(), r.secret("token"))
}

func (r release) helmTest() rig.Ran {
	return r.try("helm", "test", "agentshim", "--logs", "--timeout", patience.String())
}

// pod holds the fields of a Pod that the tests read.
type pod struct {
	Metadata struct{ Name, DeletionTimestamp string }
	Status   struct {
		PodIP             string
		Conditions        []condition
		ContainerStatuses []container
	}
}

type condition struct{ Type, Status string }

type container struct {
	Name         string
	RestartCount int
	LastState    struct {
		Terminated struct {
			ExitCode int
			Message  string
		}
	}
}

func (p pod) isReady() bool {
	return p.Metadata.DeletionTimestamp == "" && slices.Contains(p.Status.Conditions, condition{"Ready", "True"})
}

// worker returns the status of the worker's own container.
func (p pod) worker() container {
	for _, c := range p.Status.ContainerStatuses {
		if c.Name == "worker" {
			return c
		}
	}
	return container{}
}

// workers returns the workers' pods, sorted by name.
func (r release) workers() []pod {
	var list struct{ Items []pod }
	found := r.kubectl("get", "pods", "--selector=app.kubernetes.io/component=worker", "--output=json")
	testenv.Must(r.t, json.Unmarshal([]byte(found), &list))
	return list.Items
}

// readyWorkers maps each ready worker's pod to how often the worker's own container has restarted.
func (r release) readyWorkers() map[string]int {
	ready := map[string]int{}
	for _, p := range r.workers() {
		if p.isReady() {
			ready[p.Metadata.Name] = p.worker().RestartCount
		}
	}
	return ready
}

func guestCommand(command string) *exec.Cmd {
	return exec.Command("ssh", "-F", "/run/cluster/ssh", "guest", "PATH=/usr/local/bin:/usr/sbin:/usr/bin; "+command)
}

// inGuest runs a shell command that must succeed as the guest's root, and returns its output.
func inGuest(t *testing.T, command string) string {
	t.Helper()
	return rig.Run(t, guestCommand(command)).Want(t, 0)
}

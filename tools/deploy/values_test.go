//go:build deploy

package deploy_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

const extras = "testdata/extras.yaml"

// template returns what the chart renders for a release named agentshim.
func template(t *testing.T, args ...string) string {
	t.Helper()
	return cluster{t}.run("helm", slices.Concat([]string{"template", "agentshim", chart}, args)...)
}

func render(t *testing.T, args ...string) (all []resource) {
	t.Helper()
	documents := yaml.NewDecoder(strings.NewReader(template(t, args...)))
	for {
		var document map[string]any
		err := documents.Decode(&document)
		if errors.Is(err, io.EOF) {
			return all
		}
		testenv.Must(t, err)
		asJSON, err := json.Marshal(document)
		testenv.Must(t, err)
		var r resource
		testenv.Must(t, json.Unmarshal(asJSON, &r))
		all = append(all, r)
	}
}

func claudePod(t *testing.T, args ...string) podSpec {
	t.Helper()
	return find(t, render(t, args...), "Deployment", "agentshim-worker-claude").Spec.Template.Spec
}

func TestTheSandboxGetsOnlyWhatIsMeantForIt(t *testing.T) {
	all := render(t, "-f", extras, "--set", "git.existingSecret=git,proxy.caConfigMap=ca")
	pod := find(t, all, "Deployment", "agentshim-worker-claude").Spec.Template
	rig.Equal(t, pod.Spec.containerNames(), []string{"prepare", "postgres", "cache", "worker", "sandbox", "tools"})
	worker := pod.Spec.Containers[0]
	sandbox := pod.Spec.Containers[1]

	for _, c := range pod.Spec.Containers[1:] {
		rig.Equal(t, c.variables(), map[string]string{"SHIM_DATA_DIR": "/data", "SHIM_SANDBOX_SOCKET": "agentshim-sandbox"})
		rig.Equal(t, len(c.EnvFrom), 0)
		for _, mounted := range c.VolumeMounts {
			isItsOwn := strings.HasPrefix(mounted.SubPath, c.Name) || (mounted.SubPath == "sandbox" && mounted.ReadOnly)
			if mounted.Name == "data" && !isItsOwn {
				t.Errorf("%s mounts another container's files at %s", c.Name, mounted.MountPath)
			}
		}
	}
	rig.Equal(t, sandbox.volumeNames(), []string{"ca", "data", "shm", "toolchain"})
	rig.Equal(t, pod.Spec.Containers[2].volumeNames(), []string{"data"})
	rig.Equal(t, worker.volumeNames(), []string{"ca", "config", "data", "identity"})
	rig.Equal(t, worker.variables()["SHIM_PASS_ENV"], "CI_*,LARGE,PGHOST,NPM_TOKEN")
	rig.Equal(t, worker.variables()["LARGE"], "20000000")
	rig.Equal(t, worker.variables()["NPM_TOKEN"], "npm")

	rig.Equal(t, pod.Metadata.Annotations["eks.amazonaws.com/skip-containers"], "prepare,sandbox,tools,postgres,cache,mesh")
	rig.Equal(t, pod.Metadata.Annotations["azure.workload.identity/skip-containers"], "prepare;sandbox;tools;postgres;cache")
	rig.Equal(t, pod.Metadata.Labels["azure.workload.identity/use"], "true")
}

func TestADenseWorkerTakesTheSandboxsMounts(t *testing.T) {
	pod := find(t, render(t, "-f", extras), "Deployment", "agentshim-worker-codex").Spec.Template.Spec
	rig.Equal(t, pod.containerNames(), []string{"postgres", "cache", "worker"})
	worker := pod.Containers[0]
	rig.Equal(t, worker.volumeNames(), []string{"config", "data", "identity", "shm", "toolchain"})
	rig.Equal(t, worker.variables()["SHIM_READ_PATHS"], "/opt/toolchain")
	rig.Equal(t, worker.variables()["SHIM_SANDBOX_SOCKET"], "")
	rig.Equal(t, worker.variables()["SHIM_CHART_VALUES"], "workers.codex")
}

func TestSidecarsOutlastTheWorkerAndHaveAnotherUser(t *testing.T) {
	var got []string
	for _, sidecar := range claudePod(t, "-f", extras).InitContainers[1:] {
		got = append(got, fmt.Sprint(sidecar.RestartPolicy, sidecar.SecurityContext))
	}
	rig.Equal(t, got, []string{"Always{999 false}", "Always{65533 true}"})
}

func TestPodsGetTheirAccountsAndScheduling(t *testing.T) {
	all := render(t, "-f", extras)
	gateway := find(t, all, "Deployment", "agentshim-gateway").Spec.Template.Spec
	worker := find(t, all, "Deployment", "agentshim-worker-codex").Spec.Template.Spec
	find(t, all, "ServiceAccount", gateway.ServiceAccountName)
	account := find(t, all, "ServiceAccount", worker.ServiceAccountName)
	rig.Contains(t, account.Metadata.Annotations["eks.amazonaws.com/role-arn"], "role/agents")
	rig.Equal(t, worker.PriorityClassName, "agents")
	rig.Equal(t, worker.TopologySpreadConstraints[0].TopologyKey, "topology.kubernetes.io/zone")
	rig.Equal(t, worker.TopologySpreadConstraints[0].LabelSelector.MatchLabels["agentshim/agent"], "codex")
	for _, server := range []string{"agentshim-nats", "agentshim-redis"} {
		rig.Equal(t, find(t, all, "StatefulSet", server).Spec.Template.Spec.NodeSelector["pool"], "data")
	}
	// A variable of extraEnv replaces one of the same name, since a name must not come twice.
	rig.Equal(t, len(gateway.Containers[0].Env), len(gateway.Containers[0].variables()))
	rig.Equal(t, gateway.Containers[0].volumeNames(), []string{"config", "nats-creds"})
}

func TestVolumesAreSizedByTheLimits(t *testing.T) {
	for limit, shm := range map[string]string{"4Gi": "1024Mi", "1.5Gi": "384Mi", "800M": "190Mi", "2147483648": "512Mi"} {
		rig.Equal(t, claudePod(t, "--set", "workerDefaults.resources.limits.memory="+limit).volume("shm").EmptyDir.SizeLimit, shm)
	}
	small := claudePod(t, "--set", "workers.claude.diskGi=2")
	rig.Equal(t, small.Containers[0].variables()["SHIM_MAX_DATA_MB"], "2048")
	rig.Equal(t, small.volume("data").EmptyDir.SizeLimit, "10Gi")
	rig.Contains(t, template(t, "--set", "workers.claude.diskGi=2,workers.claude.diskVolume=claim"), "storage: 3Gi")
}

func TestTheDiskIsAClaimWhereAnEmptyDirWouldFail(t *testing.T) {
	for args, isClaim := range map[string]bool{
		"":                                      false,
		"--set workerDefaults.diskVolume=claim": true,
		"--api-versions auto.gke.io/v1":         true,
		"--api-versions auto.gke.io/v1 --set workerDefaults.diskVolume=emptyDir": false,
		"--set workerDefaults.runtimeClassName=kata":                             true,
		"--set workerDefaults.runtimeClassName=kata,workerDefaults.mode=dense":   false,
	} {
		got := claudePod(t, strings.Fields(args)...).volume("data").Ephemeral != nil
		rig.Equal(t, []any{args, got}, []any{args, isClaim})
	}
}

func TestKEDAAimsAtOneJobForEachPod(t *testing.T) {
	const scaled = "workerDefaults.autoscaling.enabled=true"
	rig.Contains(t, template(t, "--set", scaled), `targetValue: "1"`)
	rig.Contains(t, template(t, "--set", scaled+",workers.claude.mode=dense"), `targetValue: "4"`)
}

func TestAProxyCanBeTheOnlyWayOut(t *testing.T) {
	const proxy = "proxy.url=http://10.1.0.1:3128,networkPolicy.workerEgress[0].to[0].ipBlock.cidr=10.1.0.1/32"
	egress := find(t, render(t, "--set", proxy), "NetworkPolicy", "agentshim-worker").Spec.Egress
	rig.Contains(t, fmt.Sprint(egress), "0.0.0.0/0", "169.254.0.0/16")

	egress = find(t, render(t, "--set", proxy+",networkPolicy.proxyOnly=true"), "NetworkPolicy", "agentshim-worker").Spec.Egress
	rig.Contains(t, fmt.Sprint(egress), "10.1.0.1/32")
	rig.Equal(t, strings.Count(fmt.Sprint(egress), "cidr"), 1)
	for _, rule := range egress {
		if len(rule.To) == 0 {
			t.Errorf("the ports %v are open on every host", rule.Ports)
		}
	}
}

func TestAnHTTPRouteGivesThePublicURLAndSuitsGKE(t *testing.T) {
	const route = "httpRoute.enabled=true,httpRoute.parentRefs[0].name=main,httpRoute.hostnames={*.example.com,agents.example.com}"
	rig.Contains(t, template(t, "--set", route), `"https://agents.example.com"`, "request: 0s")
	rig.Lacks(t, template(t, "--set", route+",httpRoute.tls=false"), "SHIM_PUBLIC_URL", "networking.gke.io")
	onGKE := template(t, "--set", route+",httpRoute.gke=true")
	rig.Contains(t, onGKE, "kind: GCPBackendPolicy", "kind: HealthCheckPolicy")
	rig.Lacks(t, onGKE, "timeouts:")
}

func TestValuesThatCannotWorkAreRefusedByName(t *testing.T) {
	for values, remedy := range map[string]string{
		"sharedVolume.existingClaim=shared":                                 "workers.claude.mode=dense",
		"workerDefaults.mode=sparse":                                        "mode",
		"workerDefaults.sandbox.env.SHIM_TOKEN=x":                           "SHIM_TOKEN cannot be given",
		"workerDefaults.sandbox.extraVolumeMounts[0].name=config":           "the volume config holds secrets",
		"workerDefaults.sandbox.extraVolumeMounts[0].name=identity":         "the volume identity holds secrets",
		"workerDefaults.sidecars[0].volumeMounts[0].name=data":              "the volume data holds secrets",
		"workerDefaults.sidecars[0].securityContext.runAsUser=65532":        "the sidecar postgres runs as the agent's user",
		"workerDefaults.resources.limits.memory=4GB":                        "write it like 4Gi",
		"workers.codex.serviceAccount.annotations.role=other":               "serviceAccount.name",
		"networkPolicy.proxyOnly=true":                                      "proxy.url",
		"networkPolicy.proxyOnly=true,proxy.url=http://proxy":               "workerEgress",
		"restore=true,backup.restoreFile=agentshim-20270104T030000Z.backup": "backup.existingClaim",
	} {
		cluster{t}.try("helm", "template", "agentshim", chart, "-f", extras, "--set", values).Want(t, 1, remedy)
	}
}

//go:build deploy

package deploy_test

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// cluster is a real control plane with no node, so its Pods are admitted and stay pending.
type cluster struct{ t *testing.T }

func startCluster(t *testing.T) cluster {
	dir := testenv.Dir(t)
	c := cluster{t}
	t.Setenv("KUBECONFIG", dir+"/config")
	t.Setenv("HOME", dir)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testenv.Must(t, err)
	testenv.Write(t, dir+"/key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	testenv.Write(t, dir+"/tokens", "test-token,admin,1,system:masters")
	testenv.Write(t, dir+"/config", `{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
		"clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:6443", "certificate-authority": "`+dir+`/apiserver.crt"}}],
		"users": [{"name": "u", "user": {"token": "test-token"}}]}`)
	start := func(address, program, args string) {
		server := testenv.Start(t, testenv.Server{
			Address: address,
			Path:    testenv.DeployProgram(t, program),
			Args:    strings.Fields(strings.ReplaceAll(args, "DIR", dir)),
		})
		t.Cleanup(server.Kill)
	}
	start("127.0.0.1:2379", "etcd", "--data-dir DIR/etcd --unsafe-no-fsync "+
		"--listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379")
	start("127.0.0.1:6443", "kube-apiserver", `--etcd-servers=http://127.0.0.1:2379 --cert-dir=DIR
		--bind-address=127.0.0.1 --advertise-address=127.0.0.1
		--endpoint-reconciler-type=none --token-auth-file=DIR/tokens --service-cluster-ip-range=10.96.0.0/24
		--service-account-issuer=test --service-account-key-file=DIR/key --service-account-signing-key-file=DIR/key`)
	testenv.Eventually(t, 2*time.Minute, "the API server is ready", func() bool {
		return c.try("kubectl", "get", "--raw", "/readyz").Code == 0
	})
	start("", "kube-controller-manager",
		"--kubeconfig=DIR/config --leader-elect=false --secure-port=0 --service-account-private-key-file=DIR/key")
	c.run("kubectl", "apply", "--server-side", "-f", testenv.Need(t, testenv.Root(".cache", "crds")))
	return c
}

func (c cluster) try(program string, args ...string) rig.Ran {
	return rig.Run(c.t, exec.Command(testenv.DeployProgram(c.t, program), args...))
}

func (c cluster) run(program string, args ...string) string {
	c.t.Helper()
	return c.try(program, args...).Want(c.t, 0)
}

func (c cluster) restrictedNamespace(name string) {
	c.run("kubectl", "create", "namespace", name)
	c.run("kubectl", "label", "namespace", name,
		"pod-security.kubernetes.io/enforce=restricted", "pod-security.kubernetes.io/warn=restricted")
}

// resource holds the fields that the tests read from Pods, Services, Secrets and ConfigMaps.
type resource struct {
	Kind     string
	Metadata struct {
		Name   string
		Labels map[string]string
	}
	Data map[string]string
	Spec struct {
		Selector                     map[string]string
		Hostname, Subdomain          string
		AutomountServiceAccountToken *bool
		Containers                   [1]struct {
			Image         string
			Command, Args []string
			EnvFrom       []struct{ SecretRef struct{ Name string } }
			Env           []struct {
				Name, Value string
				ValueFrom   struct {
					SecretKeyRef struct{ Name, Key string }
					FieldRef     struct{ FieldPath string }
				}
			}
			Ports []struct {
				Name          string
				ContainerPort int
			}
			VolumeMounts   []struct{ Name, MountPath string }
			ReadinessProbe struct {
				HTTPGet struct{ Path, Port string }
				Exec    struct{ Command []string }
			}
		}
		Volumes []struct {
			Name      string
			Secret    struct{ SecretName string }
			ConfigMap struct{ Name string }
		}
	}
}

func (c cluster) get(namespace, kinds string) []resource {
	var list struct{ Items []resource }
	testenv.Must(c.t, json.Unmarshal([]byte(c.run("kubectl", "-n", namespace, "get", kinds, "-o", "json")), &list))
	for _, item := range list.Items {
		for key, value := range item.Data {
			decoded, _ := base64.StdEncoding.DecodeString(value)
			if item.Kind == "Secret" {
				item.Data[key] = string(decoded)
			}
		}
	}
	return list.Items
}

func (c cluster) waitForPods(namespace string, count int) (pods []resource) {
	c.t.Helper()
	testenv.Eventually(c.t, time.Minute, fmt.Sprint(count, " Pods are admitted in ", namespace), func() bool {
		pods = c.get(namespace, "pods")
		return len(pods) == count
	})
	return pods
}

// containerOf does what a kubelet would with a Pod, given the rest of its namespace.
func containerOf(t *testing.T, pod resource, rest []resource) *container {
	dataOf := func(kind, name string) map[string]string {
		if i := slices.IndexFunc(rest, func(r resource) bool { return r.Kind == kind && r.Metadata.Name == name }); i >= 0 {
			return rest[i].Data
		}
		return nil
	}
	spec := pod.Spec.Containers[0]
	c := &container{
		names: []string{pod.Metadata.Name, pod.Metadata.Name + "." + cmp.Or(pod.Spec.Subdomain, "pod")}, image: spec.Image,
		command: spec.Command, args: spec.Args, env: rig.Env{}, mounts: map[string]string{},
	}
	if target, ours := strings.CutPrefix(spec.Image, "agentshim-"); ours {
		c.image, _, _ = strings.Cut(target, ":")
	}
	for _, r := range rest {
		selected := maps.Clone(pod.Metadata.Labels)
		maps.Copy(selected, r.Spec.Selector)
		if r.Kind == "Service" && maps.Equal(selected, pod.Metadata.Labels) {
			c.names = append(c.names, r.Metadata.Name)
		}
	}
	for _, from := range spec.EnvFrom {
		maps.Copy(c.env, dataOf("Secret", from.SecretRef.Name))
	}
	for _, variable := range spec.Env {
		value := regexp.MustCompile(`\$\(\w+\)`).ReplaceAllStringFunc(variable.Value, func(reference string) string {
			return c.env[strings.Trim(reference, "$()")]
		})
		if variable.ValueFrom.FieldRef.FieldPath == "metadata.name" {
			value = pod.Metadata.Name
		}
		c.env[variable.Name] = value + dataOf("Secret", variable.ValueFrom.SecretKeyRef.Name)[variable.ValueFrom.SecretKeyRef.Key]
	}
	dirs := map[string]string{}
	for _, volume := range pod.Spec.Volumes {
		dirs[volume.Name] = testenv.Dir(t)
		contents := (rig.Env{}).With(dataOf("Secret", volume.Secret.SecretName), dataOf("ConfigMap", volume.ConfigMap.Name))
		for name, content := range contents {
			testenv.Write(t, filepath.Join(dirs[volume.Name], name), content)
		}
	}
	for _, mount := range spec.VolumeMounts {
		c.mounts[mount.MountPath] = dirs[mount.Name]
	}
	return c
}

// isReady runs a Pod's readiness probe.
func isReady(t *testing.T, pod resource, c *container, hosts string) bool {
	spec := pod.Spec.Containers[0]
	for _, port := range spec.Ports {
		if port.Name == spec.ReadinessProbe.HTTPGet.Port {
			return rig.Get(fmt.Sprintf("http://%s:%d%s", c.address, port.ContainerPort, spec.ReadinessProbe.HTTPGet.Path)) != ""
		}
	}
	return spec.ReadinessProbe.Exec.Command == nil || c.commandFor(t, hosts, spec.ReadinessProbe.Exec.Command...).Run() == nil
}

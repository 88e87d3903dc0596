//go:build deploy

package deploy_test

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// kubelet runs the Pods of one namespace as processes.
type kubelet struct {
	t *testing.T
	// rest has the namespace's Services, Secrets and ConfigMaps.
	rest []resource
	// claims maps the name of a claim to its folder.
	claims map[string]string
	// pods has one Pod of each component.
	pods  map[string]*pod
	all   []*pod
	hosts string
}

type pod struct {
	resource
	// network holds the names and the address that the Pod's containers share.
	network container
	volumes map[string]string
}

// newKubelet gives the Pods of a namespace their volumes and addresses, once that many are admitted.
func newKubelet(c cluster, namespace string, count int, claims map[string]string) *kubelet {
	admitted := c.waitForPods(namespace, count)
	k := &kubelet{t: c.t, rest: c.get(namespace, "services,secrets,configmaps"), claims: claims, pods: map[string]*pod{}}
	var networks []*container
	for _, each := range admitted {
		p := &pod{resource: each, network: container{names: k.hostNames(each)}, volumes: k.makeVolumes(each)}
		k.pods[each.Metadata.Labels["app.kubernetes.io/component"]] = p
		k.all = append(k.all, p)
		networks = append(networks, &p.network)
	}
	k.hosts = network(c.t, networks)
	return k
}

// startServers starts the Pods that are to keep running, and waits until they are ready.
func (k *kubelet) startServers() {
	servers := slices.DeleteFunc(slices.Clone(k.all), func(p *pod) bool { return p.Spec.Containers[0].Ports == nil })
	for _, p := range servers {
		for _, spec := range p.Spec.InitContainers {
			rig.Run(k.t, k.containerOf(p, spec).commandFor(k.t, k.hosts)).Want(k.t, 0)
		}
		for _, spec := range p.Spec.Containers {
			k.containerOf(p, spec).start(k.t, k.hosts)
		}
	}
	for _, p := range servers {
		testenv.Eventually(k.t, time.Minute, p.Metadata.Name+" is ready", func() bool { return k.isReady(p) })
	}
}

// run runs a command in the first container of a component's Pod. With no command, it runs the container's own.
func (k *kubelet) run(component string, command ...string) rig.Ran {
	return rig.Run(k.t, k.main(component).commandFor(k.t, k.hosts, command...))
}

// main returns the first container of a component's Pod.
func (k *kubelet) main(component string) *container {
	p := k.pods[component]
	return k.containerOf(p, p.Spec.Containers[0])
}

func (k *kubelet) hostNames(p resource) []string {
	names := []string{p.Metadata.Name, p.Metadata.Name + "." + cmp.Or(p.Spec.Subdomain, "pod")}
	for _, r := range k.rest {
		selects := r.Kind == "Service"
		for label, value := range r.Spec.Selector {
			selects = selects && p.Metadata.Labels[label] == value
		}
		if selects {
			names = append(names, r.Metadata.Name)
		}
	}
	return names
}

func (k *kubelet) makeVolumes(p resource) map[string]string {
	dirs := map[string]string{}
	for _, volume := range p.Spec.Volumes {
		dirs[volume.Name] = cmp.Or(k.claims[volume.PersistentVolumeClaim.ClaimName], testenv.Dir(k.t))
		contents := (rig.Env{}).With(k.dataOf("Secret", volume.Secret.SecretName), k.dataOf("ConfigMap", volume.ConfigMap.Name))
		for name, content := range contents {
			testenv.Write(k.t, filepath.Join(dirs[volume.Name], name), content)
		}
	}
	return dirs
}

func (k *kubelet) dataOf(kind, name string) map[string]string {
	i := slices.IndexFunc(k.rest, func(r resource) bool { return r.Kind == kind && r.Metadata.Name == name })
	if i < 0 {
		return nil
	}
	return k.rest[i].Data
}

func (k *kubelet) containerOf(p *pod, spec containerSpec) *container {
	c := &container{
		address: p.network.address, image: spec.Image,
		command: spec.Command, args: spec.Args, env: rig.Env{}, mounts: map[string]mount{},
	}
	if target, ours := strings.CutPrefix(spec.Image, "agentshim-"); ours {
		c.image, _, _ = strings.Cut(target, ":")
	}
	for _, from := range spec.EnvFrom {
		maps.Copy(c.env, k.dataOf("Secret", from.SecretRef.Name))
	}
	for _, variable := range spec.Env {
		value := regexp.MustCompile(`\$\(\w+\)`).ReplaceAllStringFunc(variable.Value, func(reference string) string {
			return c.env[strings.Trim(reference, "$()")]
		})
		if variable.ValueFrom.FieldRef.FieldPath == "metadata.name" {
			value = p.Metadata.Name
		}
		secret := variable.ValueFrom.SecretKeyRef
		c.env[variable.Name] = value + k.dataOf("Secret", secret.Name)[secret.Key]
	}
	for _, mounted := range spec.VolumeMounts {
		dir := filepath.Join(p.volumes[mounted.Name], mounted.SubPath)
		testenv.Must(k.t, os.MkdirAll(dir, 0o700))
		c.mounts[mounted.MountPath] = mount{dir: dir, readOnly: mounted.ReadOnly}
	}
	return c
}

// isReady runs a Pod's readiness probe.
func (k *kubelet) isReady(p *pod) bool {
	spec := p.Spec.Containers[0]
	probe := spec.ReadinessProbe
	for _, port := range spec.Ports {
		if port.Name == probe.HTTPGet.Port {
			return rig.Get(fmt.Sprintf("http://%s:%d%s", p.network.address, port.ContainerPort, probe.HTTPGet.Path)) != ""
		}
	}
	return probe.Exec.Command == nil || k.containerOf(p, spec).commandFor(k.t, k.hosts, probe.Exec.Command...).Run() == nil
}

//go:build deploy

package deploy_test

import (
	"slices"
	"testing"
)

// resource holds the fields that the tests read from Kubernetes resources of any kind.
type resource struct {
	Kind     string
	Metadata metadata
	Data     map[string]string
	Spec     struct {
		podSpec
		Selector map[string]any
		Template struct {
			Metadata metadata
			Spec     podSpec
		}
		Egress []struct{ To, Ports []any }
	}
}

type metadata struct {
	Name                string
	Labels, Annotations map[string]string
}

type podSpec struct {
	Subdomain, ServiceAccountName, PriorityClassName string
	AutomountServiceAccountToken                     *bool
	NodeSelector                                     map[string]string
	InitContainers, Containers                       []containerSpec
	Volumes                                          []volumeSpec
	TopologySpreadConstraints                        []struct {
		TopologyKey   string
		LabelSelector struct{ MatchLabels map[string]string }
	}
}

type volumeSpec struct {
	Name                  string
	Secret                struct{ SecretName string }
	ConfigMap             struct{ Name string }
	PersistentVolumeClaim struct{ ClaimName string }
	EmptyDir              struct{ SizeLimit string }
	Ephemeral             *struct{}
}

type containerSpec struct {
	Name, Image, RestartPolicy string
	Command, Args              []string
	EnvFrom                    []struct{ SecretRef struct{ Name string } }
	Env                        []struct {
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
	VolumeMounts []struct {
		Name, MountPath, SubPath string
		ReadOnly                 bool
	}
	ReadinessProbe struct {
		HTTPGet struct{ Path, Port string }
		Exec    struct{ Command []string }
	}
	SecurityContext struct {
		RunAsUser              int
		ReadOnlyRootFilesystem bool
	}
}

// find returns the resource of that kind and name.
func find(t *testing.T, all []resource, kind, name string) resource {
	t.Helper()
	i := slices.IndexFunc(all, func(r resource) bool { return r.Kind == kind && r.Metadata.Name == name })
	if i < 0 {
		t.Fatalf("there is no %s named %s", kind, name)
	}
	return all[i]
}

// containerNames lists a Pod's containers, beginning with its init containers.
func (p podSpec) containerNames() (names []string) {
	for _, c := range slices.Concat(p.InitContainers, p.Containers) {
		names = append(names, c.Name)
	}
	return names
}

func (p podSpec) volume(name string) volumeSpec {
	return p.Volumes[slices.IndexFunc(p.Volumes, func(v volumeSpec) bool { return v.Name == name })]
}

// variables maps each variable to its value, or to the key of the Secret that it comes from.
func (c containerSpec) variables() map[string]string {
	values := map[string]string{}
	for _, variable := range c.Env {
		values[variable.Name] = variable.Value + variable.ValueFrom.SecretKeyRef.Key
	}
	return values
}

// volumeNames lists the volumes that a container mounts, each once.
func (c containerSpec) volumeNames() (names []string) {
	for _, mounted := range c.VolumeMounts {
		names = append(names, mounted.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

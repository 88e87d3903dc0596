//go:build deploy

package deploy_test

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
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

type service struct {
	Image               string
	Build               struct{ Target string }
	Entrypoint, Command []string
	Environment         rig.Env
	Volumes             []struct{ Source, Target string }
	Tmpfs               []string
	Healthcheck         struct{ Test []string }
	Deploy              struct{ Replicas *int }
	Networks            map[string]any
	MemLimit            string `json:"mem_limit"`
	StopGracePeriod     string `json:"stop_grace_period"`
	Ports               []struct {
		HostIP string `json:"host_ip"`
	}
}

// composeServices returns the services that Compose would run.
func composeServices(t *testing.T, env rig.Env, args ...string) map[string]service {
	cmd := exec.Command(testenv.DeployProgram(t, "docker-compose"), append(args, "config", "--format", "json")...)
	cmd.Dir = testenv.Root("deploy", "compose")
	cmd.Env = env.With(rig.Env{"HOME": testenv.Dir(t)}).List()
	var project struct{ Services map[string]service }
	testenv.Must(t, json.Unmarshal([]byte(strings.ReplaceAll(rig.Run(t, cmd).Want(t, 0), "$$", "$")), &project))
	maps.DeleteFunc(project.Services, func(_ string, s service) bool { return s.Deploy.Replicas != nil && *s.Deploy.Replicas == 0 })
	return project.Services
}

func TestComposeRunsTheWorkersWhoseKeysAreSetWithPortsOnLoopback(t *testing.T) {
	services := composeServices(t, rig.Env{"OPENAI_API_KEY": "dummy"})
	rig.Equal(t, slices.Sorted(maps.Keys(services)), []string{"codex", "collector", "gateway", "jaeger", "nats", "redis", "secrets"})
	for _, s := range services {
		for _, port := range s.Ports {
			rig.Equal(t, port.HostIP, "127.0.0.1")
		}
	}
}

func TestComposeBoundsItsServersAndKeepsAgentsFromJaeger(t *testing.T) {
	services := composeServices(t, rig.Env{"ANTHROPIC_API_KEY": "dummy", "OPENAI_API_KEY": "dummy", "GEMINI_API_KEY": "dummy"})
	for name, s := range services {
		if s.MemLimit == "" && name != "secrets" {
			t.Errorf("%s has no memory limit", name)
		}
		for network := range services["jaeger"].Networks {
			_, isShared := s.Networks[network]
			rig.Equal(t, []any{name, isShared}, []any{name, name == "jaeger" || name == "collector"})
		}
	}
}

func TestComposeWaitsLongerThanAWorkerDrains(t *testing.T) {
	for setting, want := range map[string][]string{"": {"3600", "1h0m30s"}, "60": {"60", "1m30s"}} {
		worker := composeServices(t, rig.Env{"OPENAI_API_KEY": "dummy", "SHIM_DRAIN_S": setting})["codex"]
		rig.Equal(t, []string{worker.Environment["SHIM_DRAIN_S"], worker.StopGracePeriod}, want)
	}
}

func TestWhatComposeDescribesHoldsAConversation(t *testing.T) {
	services := composeServices(t, rig.Env{}, "--profile", "demo")
	containers := map[string]*container{}
	volumes := map[string]string{}
	for name, s := range services {
		c := &container{
			names:   []string{name},
			image:   cmp.Or(s.Build.Target, s.Image),
			command: s.Entrypoint,
			args:    s.Command,
			env:     s.Environment,
			mounts:  map[string]mount{},
		}
		for _, volume := range s.Volumes {
			volumes[volume.Source] = cmp.Or(volumes[volume.Source], testenv.Dir(t))
			c.mounts[volume.Target] = mount{dir: volumes[volume.Source]}
		}
		for _, tmpfs := range s.Tmpfs {
			c.mounts[strings.Split(tmpfs, ":")[0]] = mount{dir: testenv.Dir(t)}
		}
		containers[name] = c
	}
	hosts := network(t, slices.Collect(maps.Values(containers)))
	var tokens [2][]byte
	for i := range tokens {
		rig.Run(t, containers["secrets"].commandFor(t, hosts)).Want(t, 0)
		tokens[i], _ = os.ReadFile(filepath.Join(volumes["secrets"], "token"))
	}
	rig.Equal(t, tokens[0], tokens[1])
	delete(containers, "secrets")
	for _, c := range containers { // in any order
		c.start(t, hosts)
	}
	for name, s := range services {
		if test := s.Healthcheck.Test; test != nil {
			test = test[1:]
			if s.Healthcheck.Test[0] == "CMD-SHELL" {
				test = []string{"sh", "-c", test[0]}
			}
			testenv.Eventually(t, 30*time.Second, name+" is healthy", func() bool {
				return containers[name].commandFor(t, hosts, test...).Run() == nil
			})
		}
	}
	talk := talkTo(t, containers["gateway"], strings.TrimSpace(string(tokens[0])))
	wantOneTrace(t, containers["jaeger"], converse(t, talk))
	// Agents share a network with the collector, so that must take traces and show none.
	collector := containers["collector"].address
	listening := rig.Shell(t, "ip", "netns", "exec", collector, "ss", "--no-header", "--listening", "--tcp", "--numeric")
	rig.Equal(t, regexp.MustCompile(`:\d+`).FindAllString(listening, -1), []string{":4318"})
}

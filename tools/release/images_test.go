//go:build deploy

package release_test

import (
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestEachWorkerImageCompletesATurnAsItsOwnUser(t *testing.T) {
	buildah := testenv.Root("tools", "release", "buildah.sh")
	rig.Shell(t, buildah, "bases")
	r := rig.New(t).Split()
	r.Env["HOME"] = ""
	r.Env["PATH"] = ""
	start := func(target string, env rig.Env) string {
		rig.Shell(t, buildah, "build", target)
		var image struct {
			OCIv1 struct {
				Config struct {
					User            string
					Entrypoint, Cmd []string
				}
			}
		}
		testenv.Must(t, json.Unmarshal([]byte(rig.Shell(t, buildah, "inspect", target)), &image))
		rig.Equal(t, image.OCIv1.Config.User, "65532:65532")
		address := testenv.FreeAddress()
		args := []string{"run", target}
		for _, variable := range r.Env.With(env, rig.Env{"SHIM_LISTEN": address}).List() {
			args = append(args, "--env", variable)
		}
		args = slices.Concat(args, []string{"--"}, image.OCIv1.Config.Entrypoint, image.OCIv1.Config.Cmd)
		t.Cleanup(testenv.Start(t, testenv.Server{Address: address, Path: buildah, Args: args, Env: os.Environ()}).Kill)
		testenv.Eventually(t, 30*time.Second, target+" is ready", func() bool { return rig.Get("http://"+address+"/readyz") != "" })
		return address
	}
	client := rig.Dial(t, "http://"+start("gateway", nil)+"/mcp", http.Header{"Authorization": {"Bearer " + rig.Token}})
	for _, agent := range config.BuiltInAgents() {
		start("worker-"+agent, nil)
		talk := client.Talk(agent)
		const prompt = "[[note image]] [[shell id -u; pwd; git init -q && git commit --allow-empty -m first; rg --version]]"
		rig.Contains(t, talk.Say(prompt).Output, "65532", "/data/workers/", "root-commit", "ripgrep")
		talk.Recalls("image")
	}
	rig.Shell(t, buildah, "build", "demo-model")
}

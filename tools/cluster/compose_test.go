//go:build cluster

package cluster_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestCompose(t *testing.T) {
	o := startOutside(t)
	inGuest(t, "/guest/start-docker.sh")
	file, err := os.Open(testenv.Root("deploy", "compose", "compose.yaml"))
	testenv.Must(t, err)
	defer file.Close()
	upload := guestCommand("mkdir -p /compose && cat >/compose/compose.yaml")
	upload.Stdin = file
	rig.Run(t, upload).Want(t, 0)

	env := rig.Env{
		"ANTHROPIC_API_KEY":  modelKey,
		"ANTHROPIC_BASE_URL": o.modelURL,
		"SHIM_ALLOWED_REPOS": o.gitURL,
		"SHIM_GIT_TOKEN":     gitToken,
	}
	compose := "cd /compose && " + strings.Join(env.List(), " ") + " docker-compose -f compose.yaml -f /guest/patient-checks.yaml "
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(inGuest(t, compose+"logs --tail 40"))
		}
		inGuest(t, compose+"down --volumes --timeout 5")
	})
	inGuest(t, compose+"up --wait --no-build --pull never")
	token := strings.TrimSpace(inGuest(t, compose+"exec -T redis cat /secrets/token"))

	// Compose publishes the gateway only on the guest's loopback.
	address := testenv.FreeAddress()
	testenv.Start(t, testenv.Server{
		Address: address,
		Path:    "ssh",
		Args:    []string{"-F", "/run/cluster/ssh", "-N", "-L", address + ":127.0.0.1:9910", "guest"},
	})
	url := "http://" + address

	t.Run("ATurnRunsARealTestSuite", func(t *testing.T) {
		runsTheSuite(t, dial(t, url, token).Talk("claude", rig.Args{"repo": o.repo}))
	})

	t.Run("AnAgentCannotReachJaeger", func(t *testing.T) {
		rig.Contains(t, inGuest(t, "busybox wget -q -O - http://127.0.0.1:16686/"), "traces")
		const format = "{{range .NetworkSettings.Networks}}{{.IPAddress}} {{.Gateway}} {{end}}"
		addresses := inGuest(t, "docker inspect --format '"+format+"' agentshim-jaeger-1")
		var command strings.Builder
		for host := range strings.FieldsSeq("jaeger collector " + addresses) {
			fmt.Fprintf(&command, "curl --silent --max-time 5 http://%s:16686/; ", host)
		}
		command.WriteString("curl --silent --write-out 'git says %{http_code}' " + o.repo)
		output := shell(dial(t, url, token).Talk("claude"), command.String())
		rig.Contains(t, output, "git says 401")
		rig.Lacks(t, output, "traces")
	})
}

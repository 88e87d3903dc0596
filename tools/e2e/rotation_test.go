package e2e_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// beginLongTurn starts a turn that runs until finish is called, which then checks that it was completed and saved.
func beginLongTurn(t *testing.T, client *rig.Client, prompts promptLog) (finish func(*rig.Client)) {
	release := filepath.Join(testenv.Dir(t), "release")
	talk := client.Talk("claude", rig.Args{"context_id": "long"})
	turn := talk.Send("[[note kept]] [[shell until test -e "+release+"; do sleep 0.05; done]]", rig.Args{"wait_s": 0})
	prompts.waitFor(release)
	return func(client *rig.Client) {
		testenv.Write(t, release, "")
		rig.Lacks(t, client.Answer(turn.JobID), "[agentshim]")
		talk.Via(client).Recalls("kept")
	}
}

func TestATurnOutlastsNewPasswordsForNATSAndRedis(t *testing.T) {
	r, prompts := standInRig(t)
	file := filepath.Join(testenv.Dir(t), "password")
	testenv.Write(t, file, testenv.Password)
	r.Split().Env = r.Env.With(rig.Env{
		"SHIM_LEASE_S":             "10",
		"SHIM_NATS_URL":            "nats://agentshim@" + r.NATS.Address,
		"SHIM_NATS_PASSWORD_FILE":  file,
		"SHIM_REDIS_URL":           "redis://" + r.Redis.Address,
		"SHIM_REDIS_PASSWORD_FILE": file,
	})
	gateway := r.Gateway()
	worker := r.Worker("claude")
	finish := beginLongTurn(t, gateway.Client(), prompts)

	const next = "the-next-password"
	testenv.Write(t, file, next)
	natsConfig, err := os.ReadFile(r.NATS.Args[1])
	testenv.Must(t, err)
	testenv.Write(t, r.NATS.Args[1], strings.ReplaceAll(string(natsConfig), testenv.Password, next))
	r.Redis.Args[slices.Index(r.Redis.Args, testenv.Password)] = next
	for _, server := range []*testenv.Server{r.NATS, r.Redis} {
		server.Stop()
		server.Start()
	}
	gateway.WaitReady()
	worker.WaitReady()
	finish(gateway.Client())
}

func TestATurnOutlastsANewOwnersTokenAndModelKey(t *testing.T) {
	r, prompts := standInRig(t)
	r.Split().Env["SHIM_DRAIN_S"] = "600"
	gateway := r.Gateway()
	worker := r.Worker("claude")
	finish := beginLongTurn(t, gateway.Client(), prompts)

	const next = "the-next-token"
	gateway.Stop()
	gateway = r.Gateway(rig.Env{"SHIM_TOKEN": next})
	r.Run(rig.Env{"SHIM_URL": gateway.URL}, "jobs").Want(t, 2, "SHIM_TOKEN")
	r.Worker("claude", rig.Env{"ANTHROPIC_API_KEY": "the-next-key"})
	worker.Signal(os.Interrupt)
	r.Run(rig.Env{"SHIM_URL": gateway.URL, "SHIM_TOKEN": next}, "doctor", "--ask", "claude").Want(t, 0, "took a turn")
	finish(gateway.ClientAs(next))
}

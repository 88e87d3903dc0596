package e2e_test

import (
	"os/exec"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestTheLocalEngineStartsOnAFullDiskToReset(t *testing.T) {
	r, _ := standInRig(t)
	const script = `
		mount -t tmpfs -o size=64m tmpfs "$SHIM_DATA_DIR"
		trap '"$0" engine stop --now' EXIT
		"$0" ask claude -c large '[[shell head -c 10000000 /dev/urandom > noise]]'
		"$0" engine stop
		cat /dev/zero > "$SHIM_DATA_DIR/filler" || true
		"$0" sessions reset large
		rm "$SHIM_DATA_DIR/filler"
		"$0" ask claude -c large '[[recall]]'`
	cmd := exec.Command("unshare", "--map-root-user", "--mount", "sh", "-ec", script, rig.Binary(t))
	cmd.Env = r.Env.With(rig.Env{"SHIM_DATA_DIR": testenv.Dir(t), "SHIM_DRAIN_S": "0.1"}).List()
	cmd.Dir = r.Home
	rig.Run(t, cmd).Want(t, 0, "No space left", `"large" was reset`, "You told me: nothing")
}

package adapters_test

import (
	"path/filepath"
	"testing"

	"github.com/agentshim/agentshim/tools/rig"
)

func TestASecondTryAtASchemaKeepsWhatTheFirstCameTo(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("codex")
	dir := withWorkdir(r)
	talk := r.Serve().Client().Talk("codex", full)
	schema := rig.Args{"output_schema": rig.Args{"type": "object"}}

	const leavesAScript = "[[tool exec // @exec: {\"yield_time_ms\": 10}\nawait new Promise(done => setTimeout(done, 1000));" +
		`await tools.exec_command({cmd: "touch late"})]]`
	turn := talk.Say(leavesAScript+"[[reroute gpt-5.5]] [[say no JSON]] [[then {}]]", schema)
	talk.Say("[[wait 2s]]")
	if exists(filepath.Join(dir, "late")) {
		t.Error("a script of one turn ran a command in the next")
	}
	rig.Contains(t, turn.Hint, "gpt-5.5")
}

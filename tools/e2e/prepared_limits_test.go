package e2e_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestACatchUpKeepsAFileThatIsNowTrackedAmongTheSetupsOutput(t *testing.T) {
	p := newPreparing(t, files{".gitignore": "deps"}, "setup: 'mkdir -p deps; touch deps/made', prepared: 1")
	p.start()
	p.metrics.waitReady(1)
	testenv.Write(t, p.dir+"/deps/vendored", "")
	p.git("add", "-f", "deps/vendored")
	p.commitOn("main", nil)
	rig.Contains(t, p.task(p.Client, "echo $(ls deps) $(git status --short) end"), "made vendored end")
}

// withSubmodule adds the submodule lib, and returns the folder of its remote.
func (p preparing) withSubmodule() string {
	lib := filepath.Join(p.dir, "..", "lib")
	testenv.Commit(p.t, lib, files{"secret": "classified"})
	p.git("submodule", "add", "-q", "../lib")
	p.commitOn("main", nil)
	return lib
}

func TestASubmoduleThatWasOnceOutOfReachIsNotMissingFromLaterTasks(t *testing.T) {
	p := newPreparing(t, files{"file": "first"}, "")
	lib := p.withSubmodule()
	testenv.Must(t, os.Rename(lib, lib+"-away"))
	p.start()
	rig.Lacks(t, p.task(p.Client, "cat lib/secret"), "classified")
	testenv.Must(t, os.Rename(lib+"-away", lib))
	rig.Contains(t, p.task(p.Client, "cat lib/secret"), "classified")
}

func TestAWorkspaceIsNotPreparedWithoutASubmodule(t *testing.T) {
	p := newPreparing(t, files{"file": "first"}, "prepared: 1")
	lib := p.withSubmodule()
	testenv.Must(t, os.Rename(lib, lib+"-away"))
	p.start()
	testenv.Eventually(t, time.Minute, "the worker has tried", func() bool {
		isReady := p.metrics.value(`agentshim_prepared_workspaces{agent="claude"}`) > 0
		return isReady || strings.Contains(p.serve.Log(), "The submodule lib is missing")
	})
	testenv.Must(t, os.Rename(lib+"-away", lib))
	rig.Contains(t, p.task(p.Client, "cat lib/secret"), "classified")
}

func TestTheLocalEnginePreparesWorkspacesForEachClient(t *testing.T) {
	r, _ := standInRig(t)
	r.Local()
	remote := testenv.Dir(t)
	testenv.Commit(t, remote, files{"file": "first"})
	r.Env["SHIM_ALLOWED_REPOS"] = "file://" + remote
	delete(r.Env, "SHIM_PREPARED")
	task := func(client *rig.Client) string {
		const script = "[[shell echo $(cat *) $(echo $ANTHROPIC_API_KEY | tr k K) end; echo -edited >> file; pwd]]"
		return client.Answer(client.Ask("claude", script, rig.Args{"repo": "file://" + remote, "permission": "edit"}))
	}
	checkouts := func() []string {
		found, err := filepath.Glob(r.DataDir() + "/workers/*/*/work/file")
		testenv.Must(t, err)
		return found
	}
	one := r.Stdio(testenv.Dir(t), rig.Env{"ANTHROPIC_API_KEY": "key-of-one"})
	first := task(one)
	var ahead string
	testenv.Eventually(t, time.Minute, "another workspace is checked out", func() bool {
		found := checkouts()
		if len(found) == 1 {
			ahead = filepath.Dir(found[0])
		}
		return ahead != "" && !strings.Contains(first, ahead)
	})

	other := task(r.Stdio(testenv.Dir(t), rig.Env{"ANTHROPIC_API_KEY": "key-of-two"}))
	rig.Contains(t, other, "first Key-of-two end")
	rig.Lacks(t, other, ahead)
	testenv.Commit(t, remote, files{"file": "moved"})
	rig.Contains(t, task(one), "moved Key-of-one end", ahead)
	r.Run(nil, "engine", "stop").Want(t, 0)
	rig.Equal(t, len(checkouts()), 0)
}

func TestASetupThatRanBeforeAProgramWasUpgradedIsNotHandedOut(t *testing.T) {
	p := newPreparing(t, files{".gitignore": "deps"}, "setup: '"+markRun+"', prepared: 1")
	programs := testenv.Dir(t)
	p.rig.Env["PATH"] += ":" + programs
	p.start()
	before := runIn(t, p.task(p.Client, "cat deps/run"))
	p.metrics.waitReady(1)
	testenv.Write(t, programs+"/node", "")
	rig.Lacks(t, runIn(t, p.task(p.Client, "cat deps/run")), before)
}

//go:build cluster

package cluster_test

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// TestChart's scenarios share one release, to save time. Each sets the values that it needs, so each can also run alone.
func TestChart(t *testing.T) {
	r := newRelease(t)
	for _, scenario := range []struct {
		name string
		run  func(*testing.T, release)
	}{
		{"TheDefaultsPassHelmTest", theDefaultsPassHelmTest},
		{"ATurnRunsARealTestSuite", aTurnRunsARealTestSuite},
		{"AFollowUpIsWarm", aFollowUpIsWarm},
		{"ReadCannotWrite", readCannotWrite},
		{"AConversationOutlivesItsPod", aConversationOutlivesItsPod},
		{"ATurnOutlivesItsPod", aTurnOutlivesItsPod},
		{"ATurnOutlivesAForcedDeletion", aTurnOutlivesAForcedDeletion},
		{"TheCronJobTakesABackup", theCronJobTakesABackup},
		{"AnAgentFindsNoSecret", anAgentFindsNoSecret},
		{"AnAgentFindsNothingOfTheConversationBefore", anAgentFindsNothingOfTheConversationBefore},
		{"SwappedWorkspaceFilesLeakNothing", swappedWorkspaceFilesLeakNothing},
		{"ASwappedTranscriptLeaksNothing", aSwappedTranscriptLeaksNothing},
		{"TheDenseModeRefusesThisKernel", theDenseModeRefusesThisKernel},
		{"AWorkerWithNoKeyReplacesNothing", aWorkerWithNoKeyReplacesNothing},
		{"AHogFailsAlone", aHogFailsAlone},
	} {
		t.Run(scenario.name, func(t *testing.T) { scenario.run(t, r.in(t)) })
	}
}

func theDefaultsPassHelmTest(t *testing.T, r release) {
	rig.Contains(t, inGuest(t, "uname -r"), "6.1.")
	r.try("kubectl", "run", "unrestricted", "--image=toolchain:dev").Want(t, 1, `violates PodSecurity "restricted`)
	r.install()
	r.helmTest().Want(t, 0, "claude")
	for name, restarts := range r.readyWorkers() {
		if restarts != 0 {
			t.Errorf("the worker in %s has restarted %d times", name, restarts)
		}
	}
}

func aTurnRunsARealTestSuite(t *testing.T, r release) {
	talk := r.install().Talk("claude", rig.Args{"repo": r.repo})
	rig.Contains(t, shell(talk, "pwd; git log --oneline"), "/data/sandbox/work", "a commit")
	runsTheSuite(t, talk)
}

// runsTheSuite has the agent run the repository's tests, which need /tmp, shared memory and a terminal, and then some tools.
func runsTheSuite(t *testing.T, talk *rig.Conversation) {
	t.Helper()
	rig.Contains(t, shell(talk, "python3 -B -m unittest -v test_system"), "Ran 4 tests", "\nOK")
	talk.Do(rig.WorkNamed("script", "postgres", "npm-global"))
}

func aFollowUpIsWarm(_ *testing.T, r release) {
	talk := r.install().Talk("claude")
	talk.Say("[[note warm]]")
	before := r.warmStarts()
	talk.Recalls("warm")
	r.eventually("the metrics count a warm start", func() bool { return r.warmStarts() == before+1 })
}

var warmStartsPattern = regexp.MustCompile(`agentshim_starts_total\{agent="claude",start="warm"\} (\d+)`)

func (r release) warmStarts() int {
	total := 0
	for _, p := range r.workers() {
		metrics := rig.Get("http://" + p.Status.PodIP + ":9090/metrics")
		rig.Contains(r.t, metrics, "# TYPE")
		if match := warmStartsPattern.FindStringSubmatch(metrics); match != nil {
			count, err := strconv.Atoi(match[1])
			testenv.Must(r.t, err)
			total += count
		}
	}
	return total
}

func readCannotWrite(t *testing.T, r release) {
	talk := r.install().Talk("claude", rig.Args{"repo": r.repo})
	const write = `cat plan.txt; for folder in . /data/sandbox/work; do
		chmod u+w $folder; echo changed >>$folder/notes.txt; touch $folder/new.txt; rm -f $folder/docs/guide.txt; done`
	const look = "echo changes=$(git status --porcelain | wc -l)"

	turn := talk.Say("[[shell "+write+"]] [[write written.txt text]]", rig.Args{"permission": "read"})
	rig.Contains(t, turn.Output, "plan\n")
	rig.Equal(t, len(turn.ChangedFiles), 0)
	rig.Contains(t, shell(talk, look), "changes=0")
	rig.Contains(t, shell(talk, write+"; "+look), "changes=3") // With `edit`, the same commands do write.
}

func aConversationOutlivesItsPod(t *testing.T, r release) {
	talk := r.install().Talk("claude", rig.Args{"repo": r.repo})
	first := podIn(t, talk.Say("[[note kept]] [[shell echo work >work.txt && git add . && git commit -qm saved; "+printPod+"]]").Output)
	r.kubectl("delete", "pod", first)

	talk.Recalls("kept")
	output := shell(talk, "cat work.txt; git log --format=%s; "+printPod)
	rig.Contains(t, output, "work\nsaved\na commit\n")
	rig.Lacks(t, podIn(t, output), first)
}

func theCronJobTakesABackup(t *testing.T, r release) {
	r.install().Talk("claude").Say("[[note saved]]")
	folder := r.addVolume("backups")
	r.create(`{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "backups"},
		"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}`)
	r.applyCurrent("backup.existingClaim=backups", "backup.schedule=* * * * *")
	r.kubectl("wait", "cronjob/agentshim-backup", "--for=jsonpath={.status.lastSuccessfulTime}", "--timeout", patience.String())
	r.applyCurrent()

	backup := inGuest(t, "cat $(ls "+folder+"/*.backup | head -n 1)")
	path := filepath.Join(testenv.Dir(t), "backup")
	testenv.Write(t, path, backup)
	restore := exec.Command(testenv.Root(".cache", "cluster", "bin", "agentshim"), "restore", "--data-dir", testenv.Dir(t), path)
	restore.Env = []string{"HOME=" + testenv.Dir(t)}
	rig.Lacks(t, rig.Run(t, restore).Want(t, 0, "Restored", "conversation"), "Restored 0")
}

// printPod is a command whose output podIn reads.
const printPod = "echo pod=$(uname -n)"

func podIn(t *testing.T, output string) string {
	t.Helper()
	match := regexp.MustCompile(`pod=(agentshim-worker-\S+)`).FindStringSubmatch(output)
	if match == nil {
		t.Fatalf("%q names no pod", output)
	}
	return match[1]
}

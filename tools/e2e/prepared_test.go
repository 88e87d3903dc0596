package e2e_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// preparing is a project whose service keeps workspaces prepared.
type preparing struct {
	*project
	metrics workerMetrics
}

// newPreparing takes more keys for the repository's entry in the agents file.
func newPreparing(t *testing.T, first files, entry string) preparing {
	p := preparing{project: newProject(t, first), metrics: workerMetrics{t: t, address: testenv.FreeAddress()}}
	p.rig.Only("claude").StandIn()
	p.rig.Env["SHIM_PREPARED"] = "2"
	withFile(p.rig, "SHIM_AGENTS_FILE", fmt.Sprintf("repos:\n  - {url: %q, %s}\n", p.url, entry))
	return p
}

func (p preparing) start() {
	p.serve = p.rig.Serve(p.metrics.env())
	p.Client = p.serve.Client()
}

// task has a caller's one-shot job run a script, and returns what that printed.
func (p preparing) task(client *rig.Client, script string, args ...rig.Args) string {
	p.t.Helper()
	id := client.Ask("claude", "[[shell "+script+"]]", with(rig.Args{"repo": p.url, "permission": "edit"}, args...))
	return client.Answer(id)
}

// workerMetrics reads what a worker says of its prepared workspaces.
type workerMetrics struct {
	t       *testing.T
	address string
}

func (m workerMetrics) env() rig.Env { return rig.Env{"SHIM_METRICS_LISTEN": m.address} }

func (m workerMetrics) value(series string) int {
	found := regexp.MustCompile(regexp.QuoteMeta(series) + ` (\d+)`).FindStringSubmatch(rig.Get("http://" + m.address + "/metrics"))
	if found == nil {
		return 0
	}
	value, err := strconv.Atoi(found[1])
	testenv.Must(m.t, err)
	return value
}

func (m workerMetrics) waitFor(series string, value int) {
	m.t.Helper()
	testenv.Eventually(m.t, time.Minute, fmt.Sprint(series, " is ", value), func() bool { return m.value(series) == value })
}

func (m workerMetrics) waitReady(count int) {
	m.t.Helper()
	m.waitFor(`agentshim_prepared_workspaces{agent="claude"}`, count)
}

func (m workerMetrics) wantFound(result string, jobs int) {
	m.t.Helper()
	m.waitFor(`agentshim_prepared_total{agent="claude",result="`+result+`"}`, jobs)
}

func TestATaskInAPreparedWorkspaceNeverStartsFromAStaleHead(t *testing.T) {
	p := newPreparing(t, files{"file": "first"}, "prepared: 1")
	p.start()
	wantAt := func(branch, content string, args ...rig.Args) {
		t.Helper()
		p.metrics.waitReady(1)
		got := p.task(p.Client, "echo $(git branch --show-current) $(git rev-parse HEAD) $(cat *) $(git status --short) end", args...)
		rig.Contains(t, got, strings.Join([]string{branch, p.git("rev-parse", branch), content, "end"}, " "))
	}
	wantAt("main", "first")
	p.metrics.wantFound("hit", 1)
	p.metrics.waitFor(`agentshim_starts_total{agent="claude",start="spare"}`, 1)

	p.metrics.waitReady(1)
	p.commitOn("main", files{"file": "moved", "more": "-added"})
	wantAt("main", "moved-added")

	p.metrics.waitReady(1)
	p.git("reset", "-q", "--hard", p.base)
	p.commitOn("main", files{"file": "forced"})
	wantAt("main", "forced")

	p.metrics.waitReady(1)
	p.commitOn("chosen", files{"file": "chosen"})
	wantAt("chosen", "chosen", rig.Args{"ref": "chosen"})
	wantAt("main", "forced")

	p.metrics.waitReady(1)
	p.git("branch", "-m", "main", "trunk")
	wantAt("trunk", "forced")
	rig.Equal(t, p.metrics.value(`agentshim_prepared_total{agent="claude",result="miss"}`), 0)
}

func TestAFirstTurnEndsWithWhatGitHasReadAhead(t *testing.T) {
	p := newPreparing(t, files{"file": "first"}, "prepared: 1")
	p.start()
	p.metrics.waitReady(1)
	// The worker's git writes this copy of the index whenever it has looked at every file.
	indexes, err := filepath.Glob(filepath.Join(p.serve.DataDir, "workers", "claude-*", "*", "shadow", "tree-0", "seed"))
	testenv.Must(t, err)
	rig.Equal(t, len(indexes), 1)
	before := rig.Shell(t, "stat", "--format=%z", indexes[0])
	rig.Equal(t, run(t, p.talk(), "echo more >> file").ChangedFiles, []string{"file"})
	p.metrics.wantFound("hit", 1)
	rig.Equal(t, rig.Shell(t, "stat", "--format=%z", indexes[0]), before)
}

func TestATaskRightAfterAPushStartsFromIt(t *testing.T) {
	p := newPreparing(t, files{"file": "first"}, "prepared: 1")
	p.start()
	turn := run(t, p.talk(), "printf pushed > file")
	p.metrics.waitReady(1)
	commit := p.push(turn).Commit
	rig.Contains(t, p.task(p.Client, "echo $(git rev-parse HEAD) $(cat file)", rig.Args{"ref": "agentshim/work"}), commit+" pushed")
}

// spoil writes wherever a set-up or an agent might leave something for the next, with the word SPOILT.
const spoil = `w=SPOI; w=${w}LT; ` +
	`for f in file new deps/dep ~/.npm/cached ~/.npm/new ~/.gitconfig ~/new .git/info/exclude; do echo "#$w" >> $f; done; ` +
	`git branch $w; echo $w | git hash-object -w --stdin; ` +
	`for f in ../history/.git/objects/pack/*; do chmod u+w $f; ln $f linked && echo $w >> linked; echo $w >> $f; rm -f $f linked; done; ` +
	`for d in ../history/.git/objects/pack ../../setups/*/work/deps ../../setups/*/home ../../*/work; do echo $w > $d/new; done; echo tried`

// inspect prints all that spoil may have reached.
const inspect = `git fsck --full 2>&1 && echo sound; git branch; git cat-file --batch-all-objects --batch | grep -a SPOI'LT'; ` +
	`grep -rl SPOI'LT' . ~/.npm ~/.gitconfig ~/new ../history/.git/objects/pack/* 2>/dev/null | sed s/^/SPOI'LT':/; ` +
	`find ../history -type f -perm -200 | sed s/^/writable:/; cat deps/dep ~/.npm/cached`

func TestNothingThatOneCallerWritesReachesAnothersWorkspace(t *testing.T) {
	install := "mkdir -p deps ~/.npm; echo dependency > deps/dep; echo cached > ~/.npm/cached\n"
	p := newPreparing(t, files{"file": "first", ".gitignore": "deps", "install": install}, "setup: sh install, setup_inputs: [install]")
	p.git("update-ref", "refs/pull/1/head", p.commitOn("evil", files{"install": install + spoil, "note": "SPOILT"}))
	p.git("branch", "-D", "evil")
	callersFile(p.rig, map[string]string{"ann": "repos: [" + p.url + "]", "bob": "repos: [" + p.url + "]"})
	p.start()
	ann := p.serve.ClientAs("ann")
	bob := p.serve.ClientAs("bob")
	wantClean := func(client *rig.Client) {
		t.Helper()
		seen := p.task(client, inspect)
		rig.Contains(t, seen, "sound", "dependency\ncached")
		rig.Lacks(t, seen, "SPOILT", "writable:")
	}
	// Each of these two is the first at its inputs, and so the one whose output could be sealed.
	rig.Contains(t, p.task(ann, inspect, rig.Args{"ref": "refs/pull/1/head"}), "SPOILT:./deps/dep")
	rig.Contains(t, p.task(ann, spoil), "tried")
	wantClean(bob)

	p.metrics.waitReady(2)
	rig.Contains(t, p.task(ann, spoil), "tried")
	wantClean(ann)
	rig.Contains(t, p.task(ann, inspect, rig.Args{"ref": "refs/pull/1/head"}), "SPOILT:./deps/dep")
	p.commitOn("main", files{"install": install + "true"})
	wantClean(bob)
}

func TestACallerGetsNoPreparedWorkspaceWithWhatItMayNotRead(t *testing.T) {
	p := newPreparing(t, files{"file": "first"}, "setup: 'cp lib/secret built || true', prepared: 1")
	testenv.Commit(t, p.dir+"/../lib", files{"secret": "classified"})
	p.git("submodule", "add", "-q", "../lib")
	p.commitOn("main", nil)
	team := strings.TrimSuffix(p.url, "app")
	rights := map[string]string{"ann": "repos: [" + team + "]", "bob": "repos: [" + p.url + "]"}
	callersFile(p.rig, rights)
	p.start()
	p.metrics.waitReady(1)
	rig.Lacks(t, p.task(p.serve.ClientAs("bob"), "cat lib/secret built"), "classified")
	ann := p.serve.ClientAs("ann")
	p.metrics.waitReady(1)
	rig.Contains(t, p.task(ann, "cat lib/secret built"), "classifiedclassified")

	p.metrics.waitReady(1)
	rights["ann"] = "repos: [" + team + "lib]"
	callersFile(p.rig, rights)
	testenv.Eventually(t, 20*time.Second, "ann has lost the repository", func() bool {
		reply := ann.Call("send_message", rig.Args{"agent": "claude", "text": "hello", "repo": p.url})
		return strings.Contains(reply.Text, "not among your repositories")
	})
}

func TestForksAndResumesUsePreparedWorkspacesAndWorkGoesWhereTheRepositoryIs(t *testing.T) {
	p := newPreparing(t, files{"file": "first", ".gitignore": "deps"}, "setup: '"+markRun+"'")
	p.rig.Split()
	p.Client = p.rig.Gateway().Client()
	first := p.rig.Worker("claude", p.metrics.env())
	talk := p.Talk("claude", rig.Args{"repo": p.url})
	turn := run(t, talk, "echo -edited >> file; git commit -qam own; cat deps/run")
	ranOnFirst := runIn(t, turn.Output)
	talk.Say("[[note kept]]")

	other := workerMetrics{t: t, address: testenv.FreeAddress()}
	p.rig.Worker("claude", other.env())
	for forks := 1; forks <= 2; forks++ {
		p.metrics.waitReady(forks)
		fork := p.Talk("claude")
		seen := fork.Say("[[shell cat file deps/run; git log --format=%s]]", rig.Args{"fork_from": turn.ContextID}).Output
		rig.Contains(t, seen, "first-edited", ranOnFirst, "own\na commit")
		fork.Recalls("kept")
		p.metrics.wantFound("hit", forks)
	}

	first.Stop()
	p.commitOn("main", files{"file": "moved"})
	p.task(p.Client, "true")
	other.waitReady(1)
	rig.Contains(t, run(t, talk, "cat file deps/run; git status --short | wc -l").Output, "first-edited", "run-", "\n0\n")
	other.wantFound("hit", 1)
	talk.Recalls("kept")
}

func TestPreparedWorkspacesOutlastNeitherACrashNorAStop(t *testing.T) {
	p := newPreparing(t, files{"file": "first"}, "prepared: 2")
	p.start()
	p.metrics.waitReady(2)
	checkouts := func() []string {
		found, err := filepath.Glob(p.serve.DataDir + "/workers/*/*/work/file")
		testenv.Must(t, err)
		return found
	}
	crashed := checkouts()
	p.serve.Kill()
	p.serve.Start()
	p.metrics.waitReady(2)
	rig.Equal(t, len(checkouts()), 2)
	rig.Lacks(t, strings.Join(checkouts(), " "), crashed...)
	p.serve.Stop()
	rig.Equal(t, len(checkouts()), 0)
}

func TestAWorkerForOneConversationPreparesOnlyFiles(t *testing.T) {
	p := newPreparing(t, files{".gitignore": "deps"}, "setup: '"+markRun+"'")
	p.rig.Env["SHIM_ONE_CONTEXT"] = "true"
	p.start()
	ran := runIn(t, p.task(p.Client, "cat deps/run"))
	p.metrics.waitReady(1)
	rig.Contains(t, p.task(p.Client, "cat deps/run"), ran)
	p.metrics.wantFound("hit", 1)
	p.metrics.waitFor(`agentshim_starts_total{agent="claude",start="cold"}`, 2)
}

func TestTasksBackToBackTakeOverEachOthersWorkspace(t *testing.T) {
	p := newPreparing(t, files{"file": "first"}, "")
	p.start()
	for range 3 {
		rig.Contains(t, p.task(p.Client, "echo $(cat *) end; echo -edited >> file; echo new > new"), "\nfirst end")
	}
	p.metrics.wantFound("hit", 2)
}

package e2e_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// markRun is a set-up command that leaves another word in deps/run each time.
const markRun = "mkdir -p deps; echo run-$(date +%s%N) > deps/run"

// runIn returns the word of markRun in a text.
func runIn(t *testing.T, text string) string {
	t.Helper()
	word := regexp.MustCompile(`run-\d+`).FindString(text)
	if word == "" {
		t.Fatalf("no set-up has run: %s", text)
	}
	return word
}

func TestASetupRunsAgainOnlyForNewInputsAndKeepsItsCaches(t *testing.T) {
	command := markRun + "; mkdir -p ~/.cache; cat lock >> ~/.cache/locks; echo -edit >> tracked; touch stray"
	p := newPreparing(t, files{"lock": "1", "tracked": "tracked", ".gitignore": "deps"}, "setup: '"+command+"', setup_inputs: [lock]")
	p.start()
	begin := func(wantLocks string) (*rig.Conversation, string) {
		t.Helper()
		talk := p.talk()
		turn := run(t, talk, "cat deps/run; echo $(cat tracked ~/.cache/locks) end; touch own")
		rig.Contains(t, turn.Output, "tracked-edit "+wantLocks+" end")
		rig.Contains(t, turn.Hint, `made ["stray"]`, `changed ["tracked"]`)
		rig.Equal(t, turn.ChangedFiles, []string{"own"})
		rig.Contains(t, p.diff(turn, "start"), "+tracked-edit")
		return talk, runIn(t, turn.Output)
	}
	_, first := begin("1")
	p.metrics.waitReady(1)
	p.commitOn("main", files{"other": "new"})
	talk, second := begin("1")
	rig.Equal(t, second, first)
	p.metrics.wantFound("caught_up", 1)

	// A fork needs the command only once the conversation has changed an input.
	fork := func(script string) string {
		from := run(t, talk, script).ContextID
		p.metrics.waitReady(2)
		return p.Talk("claude").Say("[[shell cat deps/run]]", rig.Args{"fork_from": from}).Output
	}
	rig.Equal(t, runIn(t, fork("echo edited > other")), first)
	rig.Lacks(t, runIn(t, fork("printf X > lock")), first)

	p.metrics.waitReady(2)
	p.commitOn("main", files{"lock": "2"})
	_, third := begin("12")
	rig.Lacks(t, third, first)
}

func TestWithoutInputsASetupRunsForEachCommit(t *testing.T) {
	p := newPreparing(t, files{"file": "first", ".gitignore": "deps"}, "setup: 'mkdir deps; cp file deps/', prepared: 1")
	p.start()
	p.metrics.waitReady(1)
	p.commitOn("main", files{"file": "second"})
	rig.Contains(t, p.task(p.Client, "cat deps/file"), "second")
	p.metrics.wantFound("caught_up", 1)
}

func TestOutputThatNamesItsOwnFolderIsMadeInEachWorkspace(t *testing.T) {
	p := newPreparing(t, files{".gitignore": "deps"}, "setup: 'mkdir deps; pwd > deps/path'")
	p.start()
	const check = `test "$(cat deps/path)" = "$PWD" && echo own-$?`
	rig.Contains(t, p.task(p.Client, check), "own-0")
	p.metrics.waitReady(1)
	rig.Contains(t, p.task(p.Client, check), "own-0")
	p.metrics.wantFound("hit", 1)
}

func TestOneRepositorysSetupHasNoSayInAnothers(t *testing.T) {
	const install = "mkdir deps; ls ~/ > deps/saw; cat ../lib/secret >> deps/saw; touch ~/of-app"
	p := newPreparing(t, files{".gitignore": "deps", "install": install}, "")
	lib := strings.TrimSuffix(p.url, "app") + "lib"
	testenv.Commit(t, p.dir+"/../lib", files{"secret": "classified", "install": "touch ~/of-lib ../app/planted || true"})
	withFile(p.rig, "SHIM_AGENTS_FILE", fmt.Sprintf("repos:\n  - {url: %q, setup: sh install}\n", p.rig.Env["SHIM_ALLOWED_REPOS"]))
	p.start()
	both := rig.Args{"permission": "edit", "repos": []rig.Args{{"url": lib, "path": "lib"}, {"url": p.url, "path": "app"}}}
	for ready := range 2 {
		p.metrics.waitReady(ready)
		seen := p.Answer(p.Ask("claude", "[[shell echo saw $(cat app/deps/saw) has $(ls app) and $(ls ~/) end]]", both))
		rig.Contains(t, seen, "saw has deps install and of-app of-lib end")
	}
	p.metrics.wantFound("hit", 1)
}

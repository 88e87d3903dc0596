package workspace

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestEveryKindOfChangeIsAppliedOnceAndUndone(t *testing.T) {
	l := newLaptop(t, workInProgress+`
		printf '\0\1\2' >binary; printf 'caf\351\n' >latin; echo 1 >private; chmod 600 private; echo 1 >tool; echo 1 >old-name
		echo 1 >to-folder; mkdir -p to-file/deep; echo 1 >to-file/deep/x; echo 1 >to-link; ln -s edited link; printf 'no end' >'a "b" é'`)
	before := l.user(listFiles)
	gitBefore := l.user("cd .git; " + listAll)
	changes := l.isolate("").say(`
		printf '\0\3' >binary; printf 'th\351\n' >latin; echo 2 >private; chmod +x tool; mv old-name new-name; rm -r sub untracked
		rm -r to-folder to-file to-link link; mkdir to-folder; echo 2 >to-folder/x; echo 2 >to-file; ln -s edited to-link; echo 2 >link
		echo >>'a "b" é'; touch empty; echo 3 >>edited`)

	l.apply(changes)
	wantSame(t, l.user(listFiles), l.agent(listFiles))
	wantPaths(t, l.apply(changes).Changed, "")
	l.undo(changes)
	wantSame(t, l.user(listFiles), before)
	wantSame(t, l.user("cd .git; "+listAll), gitBefore)
}

func TestALaterEditMergesUnlessItConflicts(t *testing.T) {
	l := newLaptop(t, `seq 9 >a; seq 9 >b; printf '\0' >binary; echo 1 >gone; init`)
	changes := l.isolate("").say(`sed -i s/2/agent/ a b; printf '\0\1' >binary; rm gone; mkdir dir; echo agent >dir/new`)
	for edit, path := range map[string]string{
		`sed -i s/2/user/ b`: "b",
		`git update-index --assume-unchanged b; sed -i s/2/user/ b`: "b",
		`rm b`:                          "b",
		`printf '\0\2' >binary`:         "binary",
		`echo 2 >>gone`:                 "gone",
		`mkdir dir; echo user >dir/new`: "dir/new",
		`mkdir dir; echo user >dir/new; echo '*' >dir/.gitignore`: "dir/new",
		`mkdir -p dir/new; touch dir/new/x`:                       "dir/new",
		`touch dir`:                                               "dir/new",
		`mkdir elsewhere; ln -s elsewhere dir`:                    "dir/new",
		`ln -s .git dir`:                                          "dir/new",
		`mv b ../b; ln -s ../b b`:                                 "b",
	} {
		l.user(edit)
		l.wantRefused(changes, fmt.Sprintf("other changes to [%q]", path))
		l.user(`git update-index --no-assume-unchanged b; git checkout -q .; git clean -qfdx`)
	}

	l.user(`sed -i s/8/user/ a; chmod +x b`)
	l.apply(changes)
	wantSame(t, l.user(`xargs <a; test -x b`), "1 agent 3 4 5 6 7 user 9")
}

func TestALaterTurnIsAppliedOnTopOfAnEarlierOne(t *testing.T) {
	l := newLaptop(t, `seq 9 >a; seq 9 >b; init`).isolate("")
	l.apply(l.say(`sed -i s/2/one/ a b; echo 1 >scratch`))
	l.user(`sed -i s/8/user/ a; sed -i s/one/reworked/ b`)
	second := l.say(`sed -i s/one/two/ a; sed -i s/5/two/ b; rm scratch`)
	result := l.apply(second)
	wantSame(t, l.user(`ls | xargs; xargs <a; xargs <b`), "a b\n1 two 3 4 5 6 7 user 9\n1 reworked 3 4 two 6 7 8 9")
	wantMention(t, result.Notes, `applied earlier in ["b"]`)

	l.undo(second)
	wantSame(t, l.user(`cat scratch; xargs <a`), "1\n1 one 3 4 5 6 7 user 9")
	l.apply(second)
	wantSame(t, l.user(`ls | xargs; xargs <a`), "a b\n1 two 3 4 5 6 7 user 9")

	l.user(`git checkout -q .; sed -i s/9/user/ a`) // The user discards it all, and then wants it after all.
	third := l.say(`echo 3 >c`)
	l.apply(third)
	wantSame(t, l.user(`xargs <a`), "1 two 3 4 5 6 7 8 user")
	l.user(`git checkout -q .; sed -i s/2/other/ a`)
	l.wantRefused(third, `other changes to ["a"]`)
}

func TestAFileKeepsItsLineEnds(t *testing.T) {
	for setting, wantNew := range map[string]string{"true": `new\r\n`, "input": `new\n`, "false": `new\n`} {
		t.Run(setting, func(t *testing.T) {
			l := newLaptop(t, `git init -q; git config core.autocrlf `+setting+`
				printf '1\r\n2\r\n3\r\n4\r\n' >dos; printf '1\n2\n' >unix; commit`)
			changes := l.isolate("").say(`sed -i s/1/agent/ dos unix; echo new >new`)
			l.user(`sed -i s/4/user/ dos`)
			l.apply(changes)
			l.user(`printf 'agent\r\n2\r\n3\r\nuser\r\nagent\n2\n` + wantNew + `' >../want; cat dos unix new | cmp - ../want`)
		})
	}
}

func TestAFileThatGitOnlyLostSightOfIsNotDeleted(t *testing.T) {
	l := newLaptop(t, `echo .env >.gitignore; echo 1 >bundle; init; echo KEY=1 >.env; echo mine >notes`).isolate("")
	changes := l.say(`printf 'notes\nbundle\n' >.gitignore; git rm -q bundle`)
	wantPaths(t, changes.Files, ".env .gitignore bundle notes")
	wantPaths(t, l.apply(changes).Changed, ".gitignore bundle")
	undone := l.undo(changes)
	wantSame(t, l.user(`cat .env notes bundle`), "KEY=1\nmine\n1")
	wantMention(t, undone.Notes, `[".env"] were not deleted`)
}

func TestEditsInASubmoduleAreApplied(t *testing.T) {
	l := newLaptop(t, `mkdir ../lib; (cd ../lib; echo 1 >a; echo 1 >b; init)
		git init -q; git submodule -q add ../lib lib; commit; echo user >>lib/b`).isolate("")
	wantPaths(t, l.say(`echo 2 >>lib/a; git -C lib commit -qam mine`).Files, "lib/a")
	l.move()
	result := l.apply(l.say(`echo 1 >lib/c; git clone -q lib clone`))
	wantPaths(t, result.Changed, "lib/a lib/c")
	wantMention(t, result.Notes, `repositories ["clone"]`)
	wantSame(t, l.user(`cat lib/a lib/b | xargs`), "1 2 1 user")
}

func TestATurnInTheFolderItselfIsUndone(t *testing.T) {
	l := newLaptop(t, workInProgress+`; seq 9 >sub/file`).inPlace("sub")
	first := l.say(`sed -i s/2/one/ file; echo 1 >new`)
	second := l.say(`sed -i s/5/two/ file; git commit -qm mine file`)
	l.user(`sed -i s/8/user/ sub/file`)
	wantPaths(t, l.undo(first).Changed, "sub/file sub/new")
	wantSame(t, l.user(`xargs <sub/file`), "1 2 3 4 two 6 7 user 9")
	l.undo(second)
	wantSame(t, l.user(`ls sub; xargs <sub/file`), "file\n1 2 3 4 5 6 7 user 9")
}

func TestAFileThatTheDiffLeftOutStopsTheApply(t *testing.T) {
	l := newLaptop(t, `echo 1 >a; init`).isolate("")
	l.job.settings().MaxDiffMB = 1
	l.wantRefused(l.say(`echo 2 >a; head -c 1100000 /dev/zero >large`), `the diff lacks ["large"]`)
	wantPaths(t, l.apply(l.say(`rm large`)).Changed, "a")
}

// drawScript returns a script that changes a few of a few paths, which may be files, folders or links.
func drawScript(t *rapid.T) string {
	paths := rapid.SampledFrom([]string{"a", "b", "a/b", "a/b/c", "b/c d"})
	actions := rapid.SampledFrom([]string{
		`echo %d >"$p"`, `printf '\0%d' >"$p"`, `printf '%d\r\n' >"$p"; chmod +x "$p"`, `ln -s nowhere%d "$p"`, `: %d`,
	})
	var script strings.Builder
	for range rapid.IntRange(1, 4).Draw(t, "changes") {
		fmt.Fprintf(&script, `p=%q; for d in "${p%%%%/*}" "${p%%/*}"; do test -d "$d" || rm -f "$d"; done; `,
			paths.Draw(t, "path"))
		script.WriteString(`rm -rf "$p"; mkdir -p "$(dirname "$p")"; `)
		fmt.Fprintf(&script, actions.Draw(t, "action")+"\n", rapid.IntRange(0, 2).Draw(t, "content"))
	}
	return script.String() + "find . -mindepth 1 -type d -empty ! -path './.git/*' -delete\n"
}

// The examples are seeded. There are few, since each runs git about a hundred times.
func TestAFolderThatIsLeftAloneFollowsItsCopy(t *testing.T) {
	scripts := rapid.Custom(drawScript)
	for seed := range 4 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			l := newLaptop(t, "touch kept; "+scripts.Example(10*seed)+"init; "+scripts.Example(10*seed+1)).isolate("")
			for turn := range 3 {
				before := l.user(listFiles)
				changes := l.say(fmt.Sprintf("echo %d >kept; ", turn) + scripts.Example(10*seed+2+turn))
				l.apply(changes)
				wantSame(t, l.user(listFiles), l.agent(listFiles))
				if turn == seed%3 {
					l.undo(changes)
					wantSame(t, l.user(listFiles), before)
					l.apply(changes)
				}
			}
		})
	}
}

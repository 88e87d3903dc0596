package e2e_test

import (
	"flag"
	"fmt"
	"path"
	"strings"
	"testing"

	"al.essio.dev/pkg/shellescape"
	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// whatGitSees prints the tree that `git add -A` gives, and leaves the repository as it was.
const whatGitSees = `
scratch=$(mktemp -d)
cp -p .git/index $scratch/index
export GIT_INDEX_FILE=$scratch/index GIT_OBJECT_DIRECTORY=$scratch GIT_ALTERNATE_OBJECT_DIRECTORIES=$PWD/.git/objects
git -c core.splitIndex=false add -A 2>/dev/null && git -c core.splitIndex=false write-tree
`

// drawStep returns one shell command. Many of them fail (a file under a file, say), which is worth testing too.
func drawStep(t *rapid.T) string {
	pick := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, label) }
	dir := pick("folder", ".", ".", "sub", "sub/venv", "a.txt")
	name := path.Join(dir, pick("name", "a.txt", "b.txt", "c.go", ".env", "x.log", "sub", "-r \"é\"\n\xff"))
	file := shellescape.Quote("./" + name)
	makeDir := "mkdir -p " + dir + "; "
	switch pick("step", "write", "write", "write", "delete", "mode", "ignore", "attributes", "stage", "commit", "merge", "other") {
	case "write":
		content := pick("content", `1\n`, `2\n`, `1\r\n2\r\n`, `no end`, `caf\351\n`, `\0\1`, ``, `diff --git a/x b/x\n`, `$Id$\n`)
		return fmt.Sprintf("%sprintf '%s' %s %s", makeDir, content, pick("how", ">", ">>"), file)
	case "delete":
		return "rm -rf " + pick("what", file, file, "sub", dir+"/.gitignore", dir+"/.gitattributes")
	case "mode":
		return makeDir + pick("mode", "chmod +x", "ln -sfn nowhere", "ln -sfn $(printf '\\376')") + " " + file
	case "ignore":
		rules := pick("rules", `.env`, `*.log`, `!x.log`, `sub/`, `venv`, `*\n!*/\n!*.go`, `/a.txt`, `**/b.*\r`, `sub/*\n!sub/venv`, ``)
		redirect := pick("how", ">", ">>")
		ignoreFile := pick("where", dir+"/.gitignore", ".git/info/exclude")
		return fmt.Sprintf("%smkdir -p .git/info; printf '%s\\n' %s %s", makeDir, rules, redirect, ignoreFile)
	case "attributes":
		rules := pick("rules", `* text=auto`, `*.txt text eol=crlf`, `* -text`, `*.go ident`, `*.txt -diff`)
		return fmt.Sprintf("%sprintf '%s\\n' > %s/.gitattributes", makeDir, rules, dir)
	case "stage":
		return pick("command", "git add -f", "git add -N", "git rm -rf --cached", "git update-index --assume-unchanged") + " " + file
	case "commit":
		return pick("command", "git add -A; git commit -m all", "git commit -m staged", "git commit --amend -am amended")
	case "merge":
		upstream := pick("upstream", "origin/ahead", "origin/apart")
		return "git add -A; git commit -m before; " + pick("command",
			"git merge "+upstream+" || { git add -A; git commit -m resolved; }",
			"git rebase "+upstream+" || git rebase --abort || git rebase --quit")
	}
	return pick("command", "git reset --hard", "git reset --soft HEAD^", "git stash -u", "git status", "git update-index --split-index",
		"git config core.autocrlf input", "git config core.fileMode false", "git reflog expire --expire=now --all; git gc --prune=now")
}

// pushSomewhere pushes to the conversation's own branch. It uses a new branch if the agent has left the history that the old one builds on.
func (p *project) pushSomewhere(turn rig.Turn) (commit string) {
	args := rig.Args{"branch": turn.ContextID, "repo": p.url}
	if reply := p.Call("push_branch", pushArgs(turn, []rig.Args{args})); reply.IsError {
		rig.Contains(p.t, reply.Text, "has since left")
		args["branch"] = turn.JobID
	}
	return p.push(turn, args).Commit
}

// addBranches gives a project the branches that drawStep merges.
func (p *project) addBranches() {
	p.commitOn("apart", files{"a.txt": "apart\n", "sub/.gitignore": "*.log\n", "sub/x.log": "tracked\n"})
	p.base = testenv.Commit(p.t, p.dir, files{"c.go": "0\n"})
	p.commitOn("ahead", files{"a.txt": "ahead\n", "sub/venv/b.txt": "0\n"})
}

// mounted is a project in its folder of a workspace, which is empty for the top.
type mounted struct {
	*project
	folder string
}

// startTree returns the tree that a workspace begins as. The first project has to have the objects of all.
func startTree(workspace []mounted) string {
	p := workspace[0]
	p.git("read-tree", "--empty")
	defer p.git("read-tree", "HEAD")
	for _, m := range workspace {
		p.git("read-tree", "--prefix="+m.folder, m.base)
	}
	return p.git("write-tree")
}

// folderIn returns the part of a workspace's tree that lies in a folder.
func (p *project) folderIn(tree, folder string) string {
	if folder != "" && p.git("ls-tree", tree, folder) == "" {
		return p.git("mktree") // A tree has no empty folders.
	}
	return p.git("rev-parse", tree+":"+folder)
}

func TestPushesAndDiffsAreAlwaysWhatGitSees(t *testing.T) {
	testenv.SeedRapid(t)
	if checks := flag.Lookup("rapid.checks"); checks.Value.String() == checks.DefValue { // each check takes seconds
		testenv.Must(t, checks.Value.Set("6"))
	}
	first := files{"a.txt": "0\n", "b.txt": "0\r\n", "sub/c.go": "0\n"}
	p := newProject(t, first)
	lib := p.sibling("lib", first)
	p.addBranches()
	lib.addBranches()
	p.git("fetch", "-q", lib.dir)
	p.rig.Env["SHIM_READ_PATHS"] = testenv.Dir(t)

	rapid.Check(t, func(rt *rapid.T) {
		if rapid.Bool().Draw(rt, "several") {
			checkRandomTurns(rt, p.talkBeside(lib), []mounted{{p, "app"}, {lib, "libs/lib"}})
		} else {
			checkRandomTurns(rt, p.talk(), []mounted{{p, ""}})
		}
	})
}

func checkRandomTurns(rt *rapid.T, talk *rig.Conversation, workspace []mounted) {
	p := workspace[0].project
	scriptFile := p.rig.Env["SHIM_READ_PATHS"] + "/script"
	start := startTree(workspace)
	stepwise := start
	for range 4 {
		script := ""
		for _, m := range workspace {
			steps := rapid.SliceOfN(rapid.Custom(drawStep), 0, 8).Draw(rt, "steps in ./"+m.folder)
			script += "(cd ./" + m.folder + "; { true\n" + strings.Join(steps, "\n") + "\n} >/dev/null 2>&1" + whatGitSees + ")\n"
		}
		testenv.Write(p.t, scriptFile, script)
		turn := talk.Say("[[shell bash " + scriptFile + "]]")
		seen := strings.Fields(strings.TrimPrefix(turn.Output, "ok\n"))
		if turn.Hint != "" || len(seen) != len(workspace) {
			rt.Fatalf("git sees %s, and the turn has the hint %q", seen, turn.Hint)
		}
		stepwise = p.applied(stepwise, p.diff(turn, "turn"))
		whole := p.applied(start, p.diff(turn, "start"))
		if rapid.IntRange(0, 3).Draw(rt, "move") == 3 {
			p.move()
		}
		for i, m := range workspace {
			got := map[string]string{"the turns' diffs": p.folderIn(stepwise, m.folder), "the whole diff": p.folderIn(whole, m.folder)}
			if seen[i] != m.git("rev-parse", m.base+"^{tree}") && rapid.Bool().Draw(rt, "push") {
				got["the push"] = m.git("rev-parse", m.pushSomewhere(turn)+"^{tree}")
			}
			for what, tree := range got {
				if tree != seen[i] {
					rt.Fatalf("in ./%s git sees %s, and %s gave %s:\n%s", m.folder, seen[i], what, tree, p.git("ls-tree", "-r", whole))
				}
			}
		}
	}
}

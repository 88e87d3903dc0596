package e2e_test

import (
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestWorkOnAnOlderBranchBuildsOnThatBranch(t *testing.T) {
	p := newProject(t, files{"a": "1"})
	p.git("branch", "release")
	testenv.Commit(t, p.dir, files{"newer": "1"})
	talk := p.talk()
	turn := run(t, talk, "git checkout -q release; echo 2 > a")
	rig.Equal(t, p.parents(p.push(turn).Commit), []string{p.base})
	p.refuses(run(t, talk, "git bisect start"), nil, "bisect is unfinished")
}

func TestAPushDoesNotUndoUpstreamCommitsThatAnEarlierOneBroughtIn(t *testing.T) {
	p := newProject(t, files{"a": "1"})
	p.commitOn("develop", files{"develop": "1"})
	for branch, args := range map[string]rig.Args{"squashed": {}, "kept": keepCommits} {
		args = with(args, rig.Args{"branch": branch})
		talk := p.talk()
		p.push(run(t, talk, "git merge origin/develop; echo 2 > a; git commit -qam own"), args)
		p.push(run(t, talk, "echo 3 > a; git commit -q --amend -am own"), args)
		p.refuses(run(t, talk, "git reset -q --hard origin/main; echo 4 > a"), args, "would undo other people's work")
	}
}

func TestABranchCanBeRebasedByTheConversationThatBeganFromIt(t *testing.T) {
	p := newProject(t, files{"a": "1"})
	tip := p.commitOn("agentshim/work", files{"b": "1"})
	main := testenv.Commit(t, p.dir, files{"a": "2"})
	commit := p.push(run(t, p.talk(rig.Args{"ref": "agentshim/work"}), "git rebase -q origin/main")).Commit
	rig.Equal(t, p.parents(commit), []string{tip, main})
	rig.Equal(t, p.contents(commit), files{"a": "2", "b": "1"})
}

func TestANewBranchWithTheNameOfAMergedOneIsForeign(t *testing.T) {
	p := newProject(t, files{"a": "1"})
	talk := p.talk()
	p.push(run(t, talk, "echo 2 > a"))
	p.git("merge", "-q", "agentshim/work")
	p.git("branch", "-D", "agentshim/work")
	p.commitOn("agentshim/work", files{"theirs": "1"})
	p.refuses(run(t, talk, "echo 3 > a"), nil, "commits from elsewhere")
}

func TestAConflictThatTheAgentHasResolvedIsPushed(t *testing.T) {
	p := newProject(t, files{"a": "1\n"})
	p.rig.Env["SHIM_READ_PATHS"] = p.dir
	talk := p.talk()
	p.push(run(t, talk, "echo 2 > a"))
	p.commitOn("agentshim/work", files{"theirs": "1"})
	p.push(run(t, talk, "echo 3 > a"))
	tip := p.commitOn("agentshim/work", files{"a": "theirs\n"})
	merge := "echo 4 > a; git commit -qam own; ! git pull --no-rebase " + p.dir + " agentshim/work; echo both > a; git commit -qam merge"
	turn := run(t, talk, merge)
	commit := p.push(turn).Commit
	rig.Equal(t, p.parents(commit), []string{tip})
	rig.Equal(t, p.contents(commit), files{"a": "both", "theirs": "1"})
}

func TestAMergeFollowsTheRepositorysAttributes(t *testing.T) {
	p := newProject(t, files{"sub/.gitattributes": "log merge=union\nlock merge=binary", "sub/log": "1\n", "sub/lock": "1\n2\n3\n4\n5\n"})
	talk := p.talk()
	p.push(run(t, talk, "touch own"))
	p.commitOn("agentshim/work", files{"sub/log": "1\ntheirs\n", "sub/lock": "1\n2\n3\n4\ntheirs\n"})
	rig.Equal(t, p.contents(p.push(run(t, talk, "echo ours >> sub/log")).Commit)["sub/log"], "1\ntheirs\nours")
	p.refuses(run(t, talk, "sed -i s/1/ours/ sub/lock"), nil, "conflict", `"sub/lock"`)
}

func TestABaseThatWasForcedAwayIsNamedAndHoldsUpNoPush(t *testing.T) {
	p := newProject(t, files{"a": "1"})
	testenv.Commit(t, p.dir, files{"removed": "1"})
	turn := run(t, p.talk(), "echo 2 > a")
	p.git("reset", "-q", "--hard", p.base)
	p.git("reflog", "expire", "--expire=now", "--all")
	p.git("gc", "-q", "--prune=now")
	p.move()
	rig.Contains(t, p.push(turn).Hint, "no branch of the remote had any more")
}

func TestAMergeThatLeftASubmoduleBehindIsRefused(t *testing.T) {
	p := newProject(t, files{"a": "1"})
	older := p.withSubmodule()
	p.git("checkout", "-qb", "bump")
	p.git("update-index", "--cacheinfo", "160000,"+older+",lib")
	p.git("commit", "-qm", "bump")
	p.git("checkout", "-q", "main")
	talk := p.talk()
	p.refuses(run(t, talk, "git merge origin/bump; echo 2 > a"), nil, `"lib"`, "git submodule update")
	commit := p.push(run(t, talk, "git submodule update")).Commit
	rig.Equal(t, p.git("ls-tree", "--object-only", commit, "lib"), older)
}

func TestKeepCommitsTakesAFolderThatBecameALink(t *testing.T) {
	p := newProject(t, files{"a": "1"})
	const script = "mkdir dir; touch dir/file; git add -A; git commit -qm folder; rm -r dir; ln -s a dir; git add -A; git commit -qm link"
	turn := run(t, p.talk(), script)
	rig.Equal(t, p.contents(p.push(turn, keepCommits).Commit), files{"a": "1", "dir": "a"})
}

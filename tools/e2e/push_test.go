package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/tools/rig"
)

var keepCommits = rig.Args{"keep_commits": true}

func TestAFileThatWasDeletedAndIgnoredIsNotPushed(t *testing.T) {
	p := newProject(t, files{"a": "1"})
	talk := p.talk()
	run(t, talk, "echo secret > .env; echo secret > kept.key")
	turn := run(t, talk, "rm .env; printf '.env\\n*.key' > .gitignore")
	rig.Equal(t, turn.ChangedFiles, []string{".env", ".gitignore", "kept.key"})
	p.wantPushed(turn, files{"a": "1", ".gitignore": ".env\n*.key"})
}

func TestTheCommandLinePushes(t *testing.T) {
	p := newProject(t, files{"a": "1"})
	turn := run(t, p.talk(), "echo 2 > a")
	pushed := p.rig.Run(rig.Env{"SHIM_URL": p.serve.URL}, "push", turn.ContextID, "work", "-m", "Count on").Want(t, 0)
	rig.Equal(t, pushed, "agentshim/work "+p.git("rev-parse", "agentshim/work")+"\n")
	rig.Equal(t, p.git("show", "--format=%s", "--name-only", "agentshim/work"), "Count on\n\na")
}

func TestOnlyGitDecidesWhatIsIgnored(t *testing.T) {
	p := newProject(t, files{".gitignore": "*.log"})
	talk := p.talk()
	run(t, talk, "echo 1 > later.log; echo 2 > forced.log; echo 3 > never.log")
	run(t, talk, "echo '\n!later.log' >> .gitignore; git add -f forced.log; mkdir -p tools/venv; touch tools/venv/ignored.log")
	turn := run(t, talk, "echo 4 > tools/venv/v.py")
	p.move()
	p.wantPushed(turn, files{".gitignore": "*.log\n!later.log", "later.log": "1", "forced.log": "2", "tools/venv/v.py": "4"})

	turn = run(t, p.talk(), "printf '*\\n!*/\\n!*.go' > .gitignore; mkdir sub; echo secret > sub/local.env; echo 1 > sub/a.go")
	rig.Equal(t, p.contents(p.push(turn, rig.Args{"branch": "other"}).Commit), files{".gitignore": "*\n!*/\n!*.go", "sub/a.go": "1"})
}

func TestAPushIsWhatTheLastDiffShowedAlsoOnAnotherWorker(t *testing.T) {
	p := newProject(t, files{"a": "1"})
	// This list of files to ignore lies in HOME, which is not stored.
	turn := run(t, p.talk(), "mkdir -p ~/.config/git; echo .env > ~/.config/git/ignore; echo secret > .env; echo 2 > a")
	p.move()
	p.wantPushed(turn, files{"a": "2"})

	// git converts this file by a setting in HOME, so another worker cannot rebuild what the diff showed.
	talk := p.talk()
	turn = run(t, talk, `git config --global core.autocrlf input; printf '3\r\n' > a`)
	p.move()
	p.refuses(turn, rig.Args{"branch": "other"}, "send another message first")
	p.push(talk.Say("no tool"), rig.Args{"branch": "other"})
}

func TestTheSizeOfADiffDoesNotHoldUpAPush(t *testing.T) {
	p := newProject(t, files{"a": "1"})
	p.rig.Env["SHIM_MAX_DIFF_MB"] = "1"
	talk := p.talk()
	run(t, talk, "head -c 3000000 /dev/zero > big")
	p.wantPushed(run(t, talk, "rm big; echo 2 > a"), files{"a": "2"})
	turn := run(t, talk, "head -c 3000000 /dev/zero > big")
	rig.Contains(t, p.diff(turn, "start"), "too large (SHIM_MAX_DIFF_MB): big", "+2")
	rig.Equal(t, p.git("cat-file", "-s", p.push(turn).Commit+":big"), "3000000")
}

func TestUpstreamCommitsThatTheAgentTookInAreParents(t *testing.T) {
	p := newProject(t, files{"a": "1\n"})
	feature := p.commitOn("feature", files{"a": "feature\n"})
	main := testenv.Commit(t, p.dir, files{"a": "main\n", "b": "main\n"})
	onFeature := rig.Args{"ref": "feature"}

	talk := p.talk(onFeature)
	p.refuses(run(t, talk, "! git merge origin/main"), nil, "merge is unfinished", `"a"`)
	p.refuses(run(t, talk, "echo both > a; git add a"), nil, "merge is unfinished")
	merged := p.push(run(t, talk, "git commit -qm merge; echo more > c")).Commit
	rig.Equal(t, p.parents(merged), []string{feature, main})
	rig.Equal(t, p.contents(merged), files{"a": "both", "b": "main", "c": "more"})

	talk = p.talk(onFeature)
	p.refuses(run(t, talk, "! git rebase origin/main; echo both > a; git add a"), rig.Args{"branch": "rebased"}, "rebase is unfinished")
	rebased := p.push(run(t, talk, "GIT_EDITOR=true git rebase --continue"), rig.Args{"branch": "rebased"}).Commit
	rig.Equal(t, p.parents(rebased), []string{main})

	undone := p.push(run(t, p.talk(), "git reset -q --hard HEAD^"), rig.Args{"branch": "undone"}).Commit
	rig.Equal(t, p.parents(undone), []string{main})
	p.refuses(run(t, p.talk(onFeature), "echo x > a; git stash -q; git checkout -q origin/main; ! git stash pop"), nil, "conflicts", `"a"`)
}

func TestCommitsThatOthersAddedAreMergedWithAndNeverUndone(t *testing.T) {
	p := newProject(t, files{"shared": "1\n2\n3\n4\n5\n6\n"})
	talk := p.talk()
	p.push(run(t, talk, "echo 1 > ours"))
	theirs := p.commitOn("agentshim/work", files{"theirs": "1", "shared": "1\n2\n3\n4\n5\ntheirs\n"})
	second := p.push(run(t, talk, "sed -i s/1/ours/ shared; echo secret > .env"))
	rig.Equal(t, p.parents(second.Commit), []string{theirs})
	rig.Contains(t, second.Hint, "other people's changes")
	want := files{"ours": "1", "theirs": "1", "shared": "ours\n2\n3\n4\n5\ntheirs", ".env": "secret"}
	rig.Equal(t, p.contents(second.Commit), want)

	// A change that the agent undoes leaves the branch, even though it was pushed in a commit that merged a colleague's work.
	turn := run(t, talk, "rm .env; sed -i s/ours/1/ shared")
	p.move()
	third := p.push(turn).Commit
	rig.Equal(t, p.parents(third), []string{second.Commit})
	rig.Equal(t, p.contents(third), files{"ours": "1", "theirs": "1", "shared": "1\n2\n3\n4\n5\ntheirs"})
	rig.Equal(t, p.push(turn).Commit, third)

	turn = run(t, talk, "sed -i s/6/ours/ shared")
	p.refuses(turn, nil, "conflict", `"shared"`)
	rig.Equal(t, p.parents(p.push(turn, rig.Args{"branch": "elsewhere"}).Commit), []string{p.base})

	p.git("branch", "-f", "agentshim/work", testenv.Commit(t, p.dir, files{"rewritten": "1"}))
	p.refuses(turn, nil, "in place of this conversation's")
}

func TestAPushGoesOnlyToABranchThatTheConversationMadeOrBeganFrom(t *testing.T) {
	p := newProject(t, files{"a": "1"})
	p.commitOn("agentshim/work", files{"theirs": "1"})
	talk := p.talk()
	p.refuses(run(t, talk, "git checkout -q origin/agentshim/work"), nil, "neither made it nor began from it")
	turn := run(t, talk, "echo 2 > a")
	p.refuses(turn, nil, "neither made it nor began from it")
	p.git("branch", "agentshim/copy", p.push(turn, rig.Args{"branch": "own"}).Commit)
	p.refuses(run(t, talk, "echo 3 > a"), rig.Args{"branch": "copy"}, "neither made it nor began from it")

	turn = run(t, p.talk(rig.Args{"ref": "agentshim/work"}), "echo 2 > a")
	tip := p.commitOn("agentshim/work", files{"later": "1"})
	result := p.push(turn)
	rig.Equal(t, p.parents(result.Commit), []string{tip})
	rig.Equal(t, p.contents(result.Commit), files{"a": "2", "theirs": "1", "later": "1"})
	p.refuses(run(t, p.talk(), "true"), rig.Args{"branch": "empty"}, "nothing has changed")
}

func TestAPushThatFailedAfterItArrivedDoesNotMakeTheBranchForeign(t *testing.T) {
	p := newProject(t, files{"a": "1"})
	talk := p.talk()
	turn := run(t, talk, "echo secret > .env")
	hook := p.dir + "/.git/hooks/pre-receive"
	testenv.Must(t, os.MkdirAll(p.dir+"/.git/hooks", 0o755))
	// The server takes the commit, and then says that it has not.
	script := "#!/bin/sh\nread old new ref\ncp -r $GIT_QUARANTINE_PATH/* objects/\necho $new > $ref\nexit 1\n"
	testenv.Must(t, os.MkdirAll(p.dir+"/.git/refs/heads/agentshim", 0o755))
	testenv.Must(t, os.WriteFile(hook, []byte(script), 0o755))
	p.Refuses("push_branch", pushArgs(turn, nil), "declined")
	arrived := p.git("rev-parse", "agentshim/work")
	testenv.Must(t, os.Remove(hook))
	result := p.wantPushed(run(t, talk, "rm .env; echo 2 > a"), files{"a": "2"})
	rig.Equal(t, p.parents(result.Commit), []string{arrived})
}

func TestKeepCommitsPushesTheAgentsOwnUnlessTheyHoldAnIgnoredFile(t *testing.T) {
	p := newProject(t, files{"a": "1"})
	log := func(commit string) string { return p.git("log", "--topo-order", "--format=%s", p.base+".."+commit) }
	talk := p.talk()
	const threeCommits = "echo 2 > a; git commit -qam first; " +
		"touch gone; git add gone; git commit -qm second; git rm -q gone; git commit -qm third"
	turn := run(t, talk, threeCommits)
	rig.Equal(t, log(p.push(turn, keepCommits).Commit), "third\nsecond\nfirst")
	result := p.push(run(t, talk, "echo 3 > a"), keepCommits, rig.Args{"message": "the rest"})
	rig.Equal(t, log(result.Commit), "the rest\nthird\nsecond\nfirst")

	p.commitOn("agentshim/work", files{"theirs": "1"})
	result = p.push(run(t, talk, "echo 4 > a; git commit -qam fourth"), keepCommits)
	rig.Contains(t, log(result.Commit), "fourth", "the rest", "a commit")
	rig.Equal(t, p.contents(result.Commit), files{"a": "4", "theirs": "1"})

	talk = p.talk()
	run(t, talk, "mkdir :conf; echo secret > :conf/.env; git add -A; git commit -qm oops")
	turn = run(t, talk, "git rm -q ./:conf/.env; echo .env > .gitignore; git add -A; git commit -qm mend")
	p.refuses(turn, with(keepCommits, rig.Args{"branch": "leak"}), `":conf/.env"`, "without keep_commits")
	rig.Equal(t, log(p.push(turn, rig.Args{"branch": "leak"}).Commit), "Changes made through agentshim")
	rig.Lacks(t, p.git("cat-file", "--batch-all-objects", "--batch"), "secret")
}

func TestCommitsHaveTheOperatorsIdentityAndNameTheCaller(t *testing.T) {
	for name, env := range map[string]rig.Env{
		"config":    {},
		"variables": {"GIT_AUTHOR_NAME": "Bot", "GIT_AUTHOR_EMAIL": "bot@example.com", "GIT_CONFIG_GLOBAL": os.DevNull},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, files{"a": "1"})
			p.rig.Env = p.rig.Env.With(env)
			const gitconfig = "\ufeff[user]\r\n\tname = Bot\r\n[includeIf \"hasconfig:remote.*.url:**/team/**\"]\r\n\tpath = work\r\n"
			testenv.Write(t, p.rig.Home+"/.gitconfig", gitconfig)
			testenv.Write(t, p.rig.Home+"/work", "[user]\n\temail = bot@example.com\n")
			commit := p.push(run(t, p.talk(), "echo 2 > a; git commit -qam own; echo 3 > a"), keepCommits).Commit
			rig.Equal(t, p.git("log", "--format=%an %ae %cn %ce %(trailers:separator=%x2C)", p.base+".."+commit),
				"Bot bot@example.com Bot bot@example.com Requested-by: owner\nBot bot@example.com Bot bot@example.com")
		})
	}
}

// withSubmodule adds the submodule lib, and returns the parent of the commit that the submodule points at.
func (p *project) withSubmodule() (older string) {
	t := p.t
	lib := p.dir + "/../lib"
	older = testenv.Commit(t, lib, files{"lib.txt": "1", "node_modules/kept.js": "tracked"})
	testenv.Commit(t, lib, files{"lib.txt": "2"})
	p.git("submodule", "add", "../lib")
	p.base = testenv.Commit(t, p.dir, nil)
	return older
}

func TestASubmoduleCanBeRemoved(t *testing.T) {
	p := newProject(t, files{"a": "1"})
	p.withSubmodule()
	p.wantPushed(run(t, p.talk(), "git rm -q lib"), files{"a": "1", ".gitmodules": ""})
}

func TestASubmoduleCanBePointedElsewhere(t *testing.T) {
	p := newProject(t, files{"a": "1"})
	older := p.withSubmodule()
	pointer := func(commit string) string { return p.git("ls-tree", "--object-only", commit, "lib") }

	talk := p.talk()
	turn := run(t, talk, "echo 3 > lib/lib.txt")
	rig.Contains(t, turn.Hint, `["lib"]`, "uncommitted")
	p.refuses(turn, nil, `"lib"`, "changes of their own")
	turn = run(t, talk, "git -C lib checkout -qf "+older)
	rig.Equal(t, turn.ChangedFiles, []string{"lib"})
	p.move()
	result := p.push(turn)
	got := []string{pointer(result.Commit), pointer(p.applied(p.base, p.diff(turn, "start"))), result.Hint}
	rig.Equal(t, got, []string{older, older, ""})
	result = p.push(run(t, talk, "git -C lib commit -q --allow-empty -m own"))
	rig.Contains(t, result.Hint, `["lib"]`, "not pushed")
}

func TestAWorkspaceWhoseRepositoryWasDeletedStillHasItsDiffAndItsPush(t *testing.T) {
	p := newProject(t, files{"a": "1", "tracked.log": "1", ".gitignore": "*.log"})
	talk := p.talk()
	run(t, talk, "echo 1 > b; git add b; git commit -qm b")
	turn := run(t, talk, "rm -rf .git; echo 2 > a")
	rig.Equal(t, turn.ChangedFiles, []string{"a"})
	p.move()
	p.wantPushed(turn, files{"a": "2", "b": "1", "tracked.log": "1", ".gitignore": "*.log"})
}

func TestFilesForAFilterOfTheAgentsAreNotPushedUnfiltered(t *testing.T) {
	p := newProject(t, files{".gitattributes": "*.key filter=crypt"})
	turn := run(t, p.talk(), "git config filter.crypt.clean rev; echo secret > a.key")
	p.refuses(turn, nil, `"a.key"`, `"crypt"`)
}

const litteringSetUp = "mkdir -p config node_modules; echo token | tee '.npmrc [x]' config/local.env node_modules/x log-$$-$(date +%N)"

func (p *project) withSetUp(command string) {
	withFile(p.rig, "SHIM_AGENTS_FILE", fmt.Sprintf("repos:\n  - url: %s\n    setup: %q\n", p.url, command))
}

func TestWhatSetUpMakesIsNotPushedAndWhatItChangesIsNamed(t *testing.T) {
	p := newProject(t, files{"lock": "1"})
	p.withSetUp(litteringSetUp + "; echo 2 > lock")
	talk := p.talk()
	turn := run(t, talk, "echo 1 > config/own")
	rig.Equal(t, turn.ChangedFiles, []string{"config/own"})
	rig.Contains(t, turn.Hint, ".npmrc", `changed ["lock"]`)
	p.move()
	p.wantPushed(run(t, talk, "git add -A"), files{"config/own": "1", "lock": "2"})
}

func TestSlowAConversationOfTheLastReleaseIsDiffedAndPushedAsGitSeesIt(t *testing.T) {
	p := newProject(t, files{"a": "1"})
	p.withSetUp(litteringSetUp)
	p.serve = p.rig.Serve(p.rig.Released())
	p.Client = p.serve.Client()
	talk := p.talk()
	first := run(t, talk, "echo secret > .env; echo 2 > a")
	firstDiff := p.diff(first, "turn")
	firstPush := p.push(first).Commit
	second := run(t, talk, "rm .env; echo .env > .gitignore")
	theirs := p.commitOn("agentshim/work", files{"theirs": "1"})
	p.serve.Stop()
	p.serve = p.rig.Serve()
	p.Client = p.serve.Client()

	rig.Equal(t, p.diff(first, "turn"), firstDiff)
	result := p.push(second)
	rig.Equal(t, p.git("rev-parse", result.Commit+"~1", result.Commit+"~2"), theirs+"\n"+firstPush)
	rig.Equal(t, p.contents(result.Commit), files{"a": "2", ".gitignore": ".env", "theirs": "1"})
	fork := p.talk(rig.Args{"repo": "", "fork_from": first.ContextID}).Say("no tool")
	for _, turn := range []rig.Turn{fork, talk.Via(p.Client).Say("no tool")} {
		rig.Equal(t, turn.ChangedFiles, []string{})
		rig.Equal(t, p.contents(p.applied(p.base, p.diff(turn, "start"))), files{"a": "2", ".gitignore": ".env"})
	}
}

func TestASubmoduleThatTheAgentDidNotEditHoldsUpNoPush(t *testing.T) {
	p := newProject(t, files{"a": "1"})
	// git calls this file changed in every checkout.
	testenv.Commit(t, p.dir+"/../lib", files{"run.bat": "1\r\n"})
	testenv.Write(t, p.dir+"/../lib/.git/info/attributes", "* -text")
	testenv.Commit(t, p.dir+"/../lib", files{".gitattributes": "*.bat text eol=crlf"})
	p.withSubmodule()
	p.withSetUp("touch lib/built")
	turn := run(t, p.talk(), "mkdir lib/__pycache__; touch lib/__pycache__/x lib/run.bat; git -C lib status -s; echo 2 > a")
	rig.Contains(t, turn.Output, "M run.bat")
	p.move()
	rig.Equal(t, p.git("diff", "--name-only", p.base, p.push(turn).Commit), "a")
}

func TestOldVersionsOfALargeFileDoNotPileUpOnTheWorker(t *testing.T) {
	p := newProject(t, files{"a": "1"})
	p.rig.Env["SHIM_MAX_DIFF_MB"] = "1"
	talk := p.talk()
	run(t, talk, "head -c 33M /dev/zero > big; echo 2 > a")
	run(t, talk, "echo more >> big")
	shadows, _ := filepath.Glob(p.serve.DataDir + "/workers/*/*/shadow")
	rig.Equal(t, disk.Usage(shadows[0])>>20, 33)
	p.wantPushed(run(t, talk, "rm big; echo 3 > a"), files{"a": "3"})
}

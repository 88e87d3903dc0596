package e2e_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestWhatTheAgentFetchesAndMergesIsPushedWithItsParents(t *testing.T) {
	p := newProject(t, files{"a": "1\n"})
	lib := p.sibling("lib", files{"b": "1\n"})
	p.git("submodule", "add", "-q", lib.dir, "lib")
	p.git("config", "--file", ".gitmodules", "submodule.lib.url", "../lib")
	p.base = testenv.Commit(t, p.dir, nil)
	feature := p.commitOn("feature", files{"f": "1\n"})
	talk := p.talk(rig.Args{"ref": "feature"})
	run(t, talk, "echo mine > c; git add c; git commit -qm mine")

	testenv.Commit(t, lib.dir, files{"b": "newer-lib\n"})
	p.git("-C", "lib", "pull", "-q")
	main := testenv.Commit(t, p.dir, files{"a": "newer-app\n"})
	turn := run(t, talk, "git ls-remote origin main; git pull -q --no-rebase --no-edit origin main; git submodule update -q; cat a lib/b; "+
		"git remote -v; git log -1; cat .git/config; ! git push origin HEAD 2>&1")
	rig.Contains(t, turn.Output, main+"\trefs/heads/main", "newer-app\nnewer-lib", "origin\t"+p.url+" (fetch)", "push_branch")
	rig.Lacks(t, run(t, talk, "env; git config --list; grep -r . $TMPDIR/.git-proxy").Output, "git-secret", "Basic ")
	p.move()
	merged := p.push(turn).Commit
	rig.Equal(t, p.parents(merged), []string{feature, main})
	rig.Equal(t, p.git("show", merged+":c", merged+":a"), "mine\nnewer-app")
}

func TestAFetchIsForOneConversationDuringItsTurnsAndLeavesNothingShared(t *testing.T) {
	p := newProject(t, files{"a": "1\n"})
	other := p.sibling("other", files{"b": "1\n"})
	talk := p.talk()
	run(t, talk, "git checkout -q --detach")
	hidden := p.commitOn("pull", files{"a": "from a pull request\n"})
	p.git("update-ref", "refs/pull/1/head", hidden)
	p.git("branch", "-D", "pull")
	turn := run(t, talk, "git fetch -q origin refs/pull/1/head; git show FETCH_HEAD:a; echo $TMPDIR; "+
		"git config lfs.url; git config --get-regexp extraheader | cut -d' ' -f2-")
	lines := strings.Split(turn.Output, "\n")
	rig.Equal(t, lines[1], "from a pull request")
	temp, proxy, header := lines[2], strings.TrimSuffix(lines[3], "/info/lfs"), lines[4]

	borrow := fmt.Sprintf("git -c 'http.extraHeader=%s' ls-remote %s 2>&1", header, proxy)
	rig.Contains(t, run(t, talk, borrow).Output, "refs/pull/1/head")
	second := run(t, p.talk(), "! git cat-file -t "+hidden+"; ! cat "+temp+"/.git-proxy/0 2>&1; ! "+borrow)
	rig.Contains(t, second.Output, "No such file", "only during this conversation's turns")
	rig.Lacks(t, second.Output, "commit\n")

	// The caller may read the other repository, which is not this conversation's.
	turn = run(t, talk, "git remote set-url origin "+other.url+"; ! GIT_TERMINAL_PROMPT=0 git fetch 2>&1")
	rig.Contains(t, turn.Output, "could not read Username")
}

func TestTheAgentFetchesOverSSHAndFromThisDisk(t *testing.T) {
	p := newProject(t, files{"a": "1\n"})
	// This ssh runs the command here, if it is given the key, which the agent never is.
	bin := testenv.Dir(t)
	testenv.Must(t, os.WriteFile(bin+"/ssh", []byte("#!/bin/bash\n[[ $* == *IdentityFile=* ]] && exec sh -c \"${!#}\""), 0o755))
	withFile(p.rig, "SHIM_GIT_SSH_KEY_FILE", "key\n")
	addresses := []string{"ssh://git@localhost" + p.dir, "file://" + p.dir}
	p.rig.Env["SHIM_ALLOWED_REPOS"] = strings.Join(addresses, ",")
	p.rig.Env["PATH"] = bin + ":" + p.rig.Env["PATH"]
	for _, address := range addresses {
		talk := p.talk(rig.Args{"repo": address})
		run(t, talk, "git fetch")
		testenv.Commit(t, p.dir, files{"a": "newer for " + address})
		rig.Contains(t, run(t, talk, "git pull -q; cat a").Output, "newer for "+address)
	}
}

func TestAFetchBringsItsLFSFiles(t *testing.T) {
	f := newForge(t, files{".gitattributes": lfsAttributes})
	talk := f.talk(rig.Args{"repo": strings.TrimSuffix(f.url, ".git")})
	run(t, talk, "true")
	f.lfs.Objects.Store(lfsID("large\n"), []byte("large\n"))
	testenv.Commit(t, f.dir, files{"new.bin": lfsPointer("large\n") + "\n"})
	turn := run(t, talk, "git pull -q; cat new.bin; echo mine > mine.bin; git add mine.bin; git commit -qm mine; "+
		"! git lfs push origin main 2>&1")
	rig.Contains(t, turn.Output, "ok\nlarge\n", "push_branch")
	rig.Equal(t, f.leaked.Load(), 0)
}

func TestAWorkspaceThatTheAgentMadeShallowIsStillPushed(t *testing.T) {
	p := newProject(t, files{"a": "1\n"})
	talk := p.talk()
	run(t, talk, "true")
	testenv.Commit(t, p.dir, files{"a": "2\n"})
	main := testenv.Commit(t, p.dir, files{"a": "3\n"})
	turn := run(t, talk, "git fetch -q --depth=1; git reset -q --hard origin/main; echo mine > b; git add b; git commit -qm mine")
	rig.Equal(t, p.parents(p.wantPushed(turn, files{"a": "3", "b": "mine"}).Commit), []string{main})
}

func TestAPullRequestThatTheAgentMadeShallowIsStillPushed(t *testing.T) {
	p := newProject(t, files{"a": "1\n"})
	p.commitOn("pull", files{"a": "2\n"})
	head := p.commitOn("pull", files{"a": "3\n"})
	p.git("update-ref", "refs/pull/1/head", head)
	p.git("branch", "-D", "pull")
	turn := run(t, p.talk(rig.Args{"ref": "refs/pull/1/head"}), "git fetch -q --depth=1 origin refs/pull/1/head; echo mine > b")
	rig.Equal(t, p.parents(p.push(turn).Commit), []string{head})
}

func TestSlowAPartialCloneFetchesOldFilesAndIsDiffedAndPushed(t *testing.T) {
	noise := func(size int) string {
		content := make([]byte, size)
		_, _ = rand.Read(content) // It never fails.
		return string(content)
	}
	p := newProject(t, files{"a": "1\n"})
	p.git("config", "uploadpack.allowFilter", "true")
	p.git("config", "core.compression", "0")
	// The worker never fetches files of this size by itself.
	testenv.Commit(t, p.dir, files{"huge": noise(70 << 20), "large": noise(2 << 20)})
	p.git("rm", "-q", "huge", "large")
	p.base = testenv.Commit(t, p.dir, nil)
	talk := p.talk()
	turn := run(t, talk, "git config remote.origin.promisor; git rev-list --objects --missing=print HEAD | grep -c '^?'; "+
		"git show HEAD^:large | wc -c; echo mine > b; git add b; git commit -qm mine")
	rig.Contains(t, turn.Output, "ok\ntrue\n2\n2097152\n")
	rig.Equal(t, turn.ChangedFiles, []string{"b"})

	// The workspace never gets the first of these two versions.
	testenv.Commit(t, p.dir, files{"a": "2\n"})
	main := testenv.Commit(t, p.dir, files{"a": "3\n"})
	turn = run(t, talk, "git pull -q --no-rebase --no-edit")
	rig.Equal(t, p.parents(p.wantPushed(turn, files{"a": "3", "b": "mine"}).Commit), []string{main})
	p.move()
	kept := p.push(turn, keepCommits, rig.Args{"branch": "kept"}).Commit
	rig.Equal(t, p.parents(kept)[1], main)
}

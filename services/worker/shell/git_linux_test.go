package shell

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestGitsHooksAndSettingsCannotChange(t *testing.T) {
	l := newLaptop(t)
	library := testenv.DirOutsideTmp(t)
	testenv.Commit(t, library, map[string]string{"c": ""})
	git := func(args ...string) { testenv.Git(t, l.dir, args...) }
	git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "vendor/library")
	git("worktree", "add", "-q", "../linked")
	git("init", "-q", "sub/nested")
	git("config", "extensions.worktreeConfig", "true")
	git("config", "include.path", "../common.gitconfig")
	git("config", "core.hooksPath", ".husky/_")
	l.write("project/.husky/pre-commit", "")
	l.write("project/scripts/check", "")
	l.write("project/.claude/settings.json", "{}")
	testenv.Must(t, os.Symlink("../../scripts/check", filepath.Join(l.dir, ".git/hooks/pre-push")))
	testenv.Must(t, os.RemoveAll(filepath.Join(l.dir, "sub/nested/.git/hooks")))
	before := testenv.Git(t, l.dir, "status", "--porcelain", "--ignored")

	turn := l.begin(job.Edit)
	for _, path := range []string{
		".git/hooks/pre-commit", ".git/config", ".git/config.worktree", "common.gitconfig", ".husky/pre-commit", ".husky/_/pre-commit",
		"scripts/check", ".git/modules/vendor/library/config", ".git/modules/vendor/library/hooks/pre-commit", "vendor/library/.git",
		".git/worktrees/linked/config.worktree", ".git/worktrees/linked/commondir", "sub/nested/.git/config",
		"sub/nested/.git/hooks/pre-commit", ".claude/settings.json",
	} {
		turn.fails("echo planted >>" + path)
		turn.fails("touch new; mv -T new " + path)
	}
	for _, path := range []string{".git", ".git/hooks", ".git/modules", ".git/worktrees", "vendor", "scripts", "sub", ".husky", ".claude"} {
		turn.fails("mv " + path + " moved")
	}
	turn.fails("git config core.fsmonitor planted", "SHIM_WRITE_PATHS="+l.dir+"/.git/config")
	turn.fails("git config --global core.fsmonitor planted")
	holds(t, turn.works("echo /tmp >.git/commondir"), "only the permission full")
	turn.fails("ls .git/commondir")
	// Moving a file across a folder that is pinned is a plain rename.
	turn.works("rm new; git mv a vendor/a; git mv vendor/a a")
	turn.works("git -C vendor/library commit -q --allow-empty -m x; git -C vendor/library reset -q @~")
	turn.end()

	equal(t, testenv.Git(t, l.dir, "status", "--porcelain", "--ignored"), before)
	for _, placeholder := range []string{".git/config.worktree", "sub/nested/.git/hooks", "common.gitconfig"} {
		if _, err := os.Lstat(filepath.Join(l.dir, placeholder)); err == nil {
			t.Errorf("%s was left behind", placeholder)
		}
	}
}

func TestTheSettingsStayProtectedWhenTheUserChangesThem(t *testing.T) {
	l := newLaptop(t)
	turn := l.begin(job.Edit)
	turn.works("true")
	testenv.Git(t, l.dir, "config", "changed.by", "user")
	testenv.Eventually(t, 10*time.Second, "the new file is protected", func() bool {
		_, err := turn.try("test ! -w .git/config")
		return err == nil
	})
	equal(t, turn.works("git config changed.by"), "user\n")
}

func TestALinkedWorktreeAndASubfolderCanCommit(t *testing.T) {
	l := newLaptop(t)
	main := l.dir
	testenv.Git(t, main, "worktree", "add", "-q", "../linked")
	l.write("linked/node_modules/.keep", "")
	testenv.Must(t, os.Symlink(main, filepath.Join(l.home, "linked/target")))
	l.dir = filepath.Join(l.home, "linked/sub")
	turn := l.begin(job.Edit)
	turn.works("cat ../a; touch new ../node_modules/package; git add new; git commit -qm work; git switch -qc other")
	for _, path := range []string{"../a", "../.git", "../target/a", main + "/a", main + "/.git/hooks/pre-commit", main + "/.git/config"} {
		turn.fails("echo planted >>" + path)
	}
	equal(t, testenv.Git(t, main, "log", "-1", "--format=%s", "other"), "work")
}

func TestAPointerOfTheAgentsOpensNoOtherRepository(t *testing.T) {
	l := newLaptop(t)
	l.write("elsewhere/.git", "gitdir: "+l.dir+"/.git\n")
	l.dir = filepath.Join(l.home, "elsewhere")
	l.begin(job.Edit).fails("git branch planted")
}

func TestARepositoryThatTheAgentMakesRunsNothingOutside(t *testing.T) {
	l := newLaptop(t)
	ran := filepath.Join(l.home, "ran")
	turn := l.begin(job.Edit)
	turn.works(`git init -q plain; git -C plain remote add origin https://git.test/a; mkdir .gemini; touch .gemini/settings.json
		for dir in new node_modules/hidden; do
			git init -q $dir; git -C $dir commit -q --allow-empty -m x; git add $dir 2>/dev/null
			git -C $dir config user.name kept; git -C $dir config core.fsmonitor 'touch ` + ran + `; false'
			echo 'touch ` + ran + `' >$dir/.git/hooks/post-index-change; chmod +x $dir/.git/hooks/*; chmod -w $dir/.git
		done`)
	notes := turn.end()
	holds(t, notes, `"`+l.dir+`/new/.git" had hooks or settings`, "node_modules/hidden/.git", ".gemini/settings.json\" is new")
	// The tests' own git would not run these in any case.
	for _, dir := range []string{"new", "node_modules/hidden"} {
		holds(t, l.read("project/"+dir+"/.git/config.disabled"), "fsmonitor")
		equal(t, testenv.Git(t, l.dir+"/"+dir, "config", "--local", "--get-regexp", "user|fsmonitor"), "user.name kept")
		equal(t, l.read("project/"+dir+"/.git/hooks/post-index-change"), "")
	}
	equal(t, l.read("project/plain/.git/config.disabled"), "")
}

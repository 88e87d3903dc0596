package shell

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestCommandsWriteOnlyTheWorkspaceAndWhatIsNamed(t *testing.T) {
	l := newLaptop(t)
	l.write("other/file", "theirs")
	l.write("named/file", "")
	l.env["SHIM_WRITE_PATHS"] = "~/named"
	turn := l.begin(job.Edit)
	turn.works("echo new >c; git mv sub/b b; mkdir -p x/y; mv a x/y/; git add -A; git commit -qm work; echo ours >~/named/file")
	turn.fails("echo ours >~/other/file", "write "+l.home+"/other/file", "SHIM_WRITE_PATHS="+l.home+"/other/file")
	turn.fails("touch ~/other/new", "SHIM_WRITE_PATHS="+l.home+"/other.")
	turn.fails("mkdir ~/.tool", "create "+l.home+"/.tool and name it in SHIM_WRITE_PATHS")
	turn.fails("ln -s ~/other link; echo ours >link/file")
	turn.fails("ln ~/other/file hard")
	turn.fails("chmod 0 ~/other/file")
	turn.fails("echo 1 >/proc/sys/kernel/hostname")
	turn.fails(`unshare -Urm sh -c 'mount -o remount,rw,bind / && echo ours >~/other/file'`)
	holds(t, turn.end(), "SHIM_WRITE_PATHS="+l.home+"/other/file")
	equal(t, l.read("other/file")+" "+l.read("named/file"), "theirs ours\n")
	equal(t, testenv.Git(t, l.dir, "show", "--format=%an", "--name-only", "--no-renames"), "user\n\na\nb\nc\nsub/b\nx/y/a")
}

func TestUnderReadCommandsWriteOnlyTheirTemporaryFolders(t *testing.T) {
	l := newLaptop(t)
	l.write(".cache/tool/entry", "")
	l.env["SHIM_WRITE_PATHS"] = l.dir
	turn := l.begin(job.Read)
	turn.works(`git status; git log; touch /tmp/a "$TMPDIR/b" /dev/shm/c ~/.cache/tool/planted`)
	turn.fails("touch new", "the turn's permission is read")
	turn.fails("git commit --allow-empty -m x")
	turn.end()
	l.begin(job.Edit).fails("ls ~/.cache/tool/planted")
}

func TestTheMachinesTmpCanBeReadAndIsNeverChanged(t *testing.T) {
	l := newLaptop(t)
	log := filepath.Join(testenv.Dir(t), "build.log")
	testenv.Write(t, log, "theirs\n")
	turn := l.begin(job.Edit)
	equal(t, turn.works("cat "+log+"; echo ours >"+log), "theirs\n")
	turn.end()
	equal(t, turn.next().works("cat "+log), "ours\n")
	content, err := os.ReadFile(log)
	testenv.Must(t, err)
	equal(t, string(content), "theirs\n")
}

func TestCachesAreFedFromTheUsersAndKeptForEachRepository(t *testing.T) {
	l := newLaptop(t)
	l.write(".cache/tool/entry", "theirs\n")
	first := l.begin(job.Edit)
	equal(t, first.works(`cat ~/.cache/tool/entry; echo ours >~/.cache/tool/entry; echo ours >"$npm_config_cache/new"`), "theirs\n")
	equal(t, l.begin(job.Edit).works("cat ~/.cache/tool/entry"), "theirs\n") // The first set is in use.
	first.end()
	equal(t, l.read(".cache/tool/entry"), "theirs\n")

	testenv.Git(t, l.dir, "worktree", "add", "-q", "../linked")
	l.dir = filepath.Join(l.home, "linked")
	linked := l.begin(job.Edit)
	equal(t, linked.works(`cat ~/.cache/tool/entry "$npm_config_cache/new"`), "ours\nours\n")
	linked.end()
	l.dir = testenv.DirOutsideTmp(t)
	equal(t, l.begin(job.Edit).works("cat ~/.cache/tool/entry"), "theirs\n")

	caches := Caches{Dir: l.options(job.Edit).Settings.CachesDir()}
	removed := 0
	for _, set := range caches.Entries() {
		if caches.Remove(set) {
			removed++
		}
	}
	if left := len(caches.Entries()); removed != 1 || left != 2 {
		t.Errorf("%d sets were deleted and %d are left, want only the idle one deleted", removed, left)
	}
}

func TestCredentialsCannotBeRead(t *testing.T) {
	l := newLaptop(t)
	hidden := []string{".ssh/id_ed25519", ".aws/credentials", ".config/gh/hosts.yml", ".git-credentials", ".claude.json",
		".cargo/credentials.toml", ".codex/auth.json", ".local/share/agentshim/state/token", "moved/kubeconfig"}
	for _, name := range hidden {
		l.write(name, "the-secret")
	}
	l.write(".npmrc", "fund=false\r\n//npm.test/:_authToken=the-secret\r\n")
	l.write(".netrc", "machine a login b password the-secret\n")
	l.write(".config/git/config", "[url \"https://me:the-secret@git.test/\"]\ninsteadOf = x:\n")
	l.write(".claude/skills/a/run.sh", "a skill\n")
	testenv.Git(t, l.dir, "remote", "add", "origin", "https://me:the-secret@git.test/a.git")
	l.env["KUBECONFIG"] = filepath.Join(l.home, "moved/kubeconfig")
	l.env["PIP_INDEX_URL"] = "https://me:the-secret@pip.test/simple"
	l.env["SHIM_READ_PATHS"] = "~, ~/.local/share/agentshim/state/token"

	turn := l.begin(job.Edit)
	turn.fails("cat ~/.ssh/id_ed25519", "SHIM_READ_PATHS="+l.home+"/.ssh/id_ed25519")
	turn.fails("cat ~/.local/share/agentshim/state/token", "only the permission full")
	turn.fails("echo npm error code E401; exit 1", "SHIM_READ_PATHS="+l.home+"/.npmrc")
	// A running CLI replaces its files all the time.
	for _, name := range []string{".claude.json", ".codex/auth.json", ".npmrc"} {
		l.write("new", "_auth=the-secret")
		testenv.Must(t, os.Rename(filepath.Join(l.home, "new"), filepath.Join(l.home, name)))
	}
	l.write(".vault-token", "the-secret")
	seen, _ := turn.try("set +e; env; git config --list; cat ~/.npmrc ~/.claude/skills/a/*; unshare -Ur grep -r secret ~; grep -r secret ~")
	holds(t, seen, "fund=false", "https://git.test/a.git", "https://pip.test/simple", "a skill")
	if strings.Contains(seen, "the-secret") {
		t.Errorf("a secret was read:\n%s", seen)
	}

	l.env["SHIM_READ_PATHS"] = "~/.ssh/id_ed25519, ~/.npmrc"
	shown := l.begin(job.Edit)
	equal(t, shown.works("cat ~/.ssh/id_ed25519 ~/.npmrc"), "the-secret_auth=the-secret")
	shown.fails("ls ~/.ssh/")
}

func TestAHomeAsTheWorkspaceKeepsItsSecrets(t *testing.T) {
	l := newLaptop(t)
	l.write(".config/gh/hosts.yml", "the-secret")
	l.dir = l.home
	turn := l.begin(job.Edit)
	turn.works("touch new .config/new")
	turn.fails("cat .config/gh/hosts.yml")
	turn.fails("mv .config moved") // The next turn would not know where to look.
	turn.fails("echo '[core]' >>.gitconfig")
	turn.fails("touch project/.git/hooks/pre-commit")
}

func TestTheCLIsOwnToolsAreHeldToTheSameRules(t *testing.T) {
	l := newLaptop(t)
	l.write(".ssh/id", "")
	l.write("named/file", "")
	l.write("project/sub/hooks/pre-commit", "")
	testenv.Git(t, l.dir, "config", "core.hooksPath", "sub/hooks")
	testenv.Must(t, os.Symlink(l.home, filepath.Join(l.dir, "sub/link")))
	l.dir += "/sub"
	l.env["SHIM_WRITE_PATHS"] = "~/named"
	turn := l.begin(job.Edit)
	for path, want := range map[string]string{
		"new/file": "rw", "~/named/file": "rw", "../a": "r", "hooks/pre-commit": "r", "../.git/index": "r", "x/.GIT/config": "r",
		".claude/settings.json": "r", "link/file": "", "~/.ssh/id": "", "~": "", "/proc/self/environ": "",
	} {
		got := ""
		if turn.shell.CheckRead(path) == nil {
			got += "r"
		}
		if turn.shell.CheckWrite(path) == nil {
			got += "w"
		}
		if got != want {
			t.Errorf("%s allows %q, want %q", path, got, want)
		}
	}
	holds(t, turn.end(), "The sandbox does not let the agent")
}

func TestAProgramThatRunsOutsideCannotBePlantedOnThePath(t *testing.T) {
	l := newLaptop(t)
	l.write("project/.venv/bin/python", "")
	l.env["PATH"] = l.dir + "/.venv/bin:" + l.env["PATH"]
	turn := l.begin(job.Edit)
	holds(t, turn.works("touch .venv/bin/pytest .venv/bin/git"), "write "+l.dir+"/.venv/bin/git")
	equal(t, turn.works("ls .venv/bin"), "pytest\npython\n")
}

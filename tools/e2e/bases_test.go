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

// splitProject is a repository behind a password, a gateway, and as many workers as a test starts.
type splitProject struct {
	t        *testing.T
	rig      *rig.Rig
	client   *rig.Client
	dir, url string
}

// newSplitProject starts no service, so that a test can change the rig's settings first.
func newSplitProject(t *testing.T, first files) *splitProject {
	t.Parallel()
	r := rig.New(t).StandIn().Split()
	r.Env["SHIM_ISOLATION"] = "context"
	root, url := privateGit(r)
	p := &splitProject{t: t, rig: r, dir: root + "/team/app", url: url + "/team/app"}
	testenv.Commit(t, p.dir, first)
	return p
}

// talk begins a conversation in the repository. The first call starts the gateway.
func (p *splitProject) talk(args ...rig.Args) *rig.Conversation {
	if p.client == nil {
		p.client = p.rig.Gateway().Client()
	}
	return p.client.Talk("claude", with(rig.Args{"repo": p.url}, args...))
}

// stores returns how many bytes work adds to the blob store.
func (p *splitProject) stores(work func()) int64 {
	size := func() int64 { return int64(bytesStream(p.t, p.rig).CachedInfo().State.Bytes) }
	before := size()
	work()
	return size() - before
}

// wantToldOnce checks that exactly one of a conversation's prompts held the text. It reads the stand-in's transcript.
func wantToldOnce(t *testing.T, talk *rig.Conversation, text string) {
	t.Helper()
	prompts := strings.ReplaceAll(run(t, talk, "cat ~/.claude/projects/*/*.jsonl").Output, `\"`, `"`)
	if strings.Count(prompts, text) != 1 {
		t.Errorf("want %q once in these prompts:\n%s", text, prompts)
	}
}

func wantBetween(t *testing.T, what string, got, least, most int64) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s stored %d KiB, want %d to %d", what, got>>10, least>>10, most>>10)
	}
}

// bulkyFiles returns a repository of about 2 MiB that does not compress, in folders enough for git to have trees worth storing.
func bulkyFiles() files {
	all := files{"a": "first\n"}
	for i := range 200 {
		content := make([]byte, 10<<10)
		_, _ = rand.Read(content)
		all[fmt.Sprintf("dir%d/file%d", i%40, i)] = string(content)
	}
	return all
}

func TestStorageFollowsTheChangeAndNotTheRepository(t *testing.T) {
	const small = 64 << 10
	p := newSplitProject(t, bulkyFiles())
	p.rig.Env["SHIM_MAX_WORKSPACE_MB"] = "1" // The repository itself does not count.
	first := p.talk(rig.Args{"context_id": "first"})
	p.rig.Worker("claude")

	wantBetween(t, "a task", p.stores(func() {
		p.client.Answer(p.client.Ask("claude", "[[shell echo task > a]]", rig.Args{"repo": p.url, "permission": "edit"}))
	}), 1, small)
	// The base has the files once as they are checked out, and once as git's objects.
	wantBetween(t, "four first turns at once", p.stores(func() {
		turns := []<-chan rig.Turn{first.Go("hello"), p.talk().Go("hello"), p.talk().Go("hello"), p.talk().Go("hello")}
		for _, turn := range turns {
			(<-turn).Want(t, "completed", "")
		}
	}), 2<<20, 5<<20)
	wantBetween(t, "a commit", p.stores(func() { run(t, first, "echo second > a; git commit -qam second") }), 1, small)
	wantBetween(t, "git gc", p.stores(func() { run(t, first, "git gc -q; git status -s") }), 0, small)
	wantBetween(t, "a fork", p.stores(func() {
		fork := p.client.Talk("claude", rig.Args{"fork_from": "first"})
		rig.Contains(t, run(t, fork, "cat a; echo fork > a; git commit -qam fork").Output, "second")
	}), 1, small)

	testenv.Commit(t, p.dir, files{"a": "moved\n"})
	wantBetween(t, "a first turn at a later commit", p.stores(func() {
		rig.Contains(t, run(t, p.talk(), "cat a").Output, "moved")
	}), 1, small)
	rig.Contains(t, run(t, first, "cat a").Output, "second")
}

// describeWorkspace prints all that a move must keep.
const describeWorkspace = `find . -name .git -prune -o -printf '%p %y %m %l\n' | sort; ` +
	`find . -name .git -prune -o -type f -print | sort | xargs cksum; ` +
	`git status -sb; git log --format=%s; git stash list; git fsck --no-dangling`

func TestAConversationMovesToAWorkerWithOrWithoutItsRepository(t *testing.T) {
	p := newSplitProject(t, files{"a": "1\n", "gone": "1\n", "dir/staged": "1\n", ".gitignore": "*.log\n"})
	testenv.Commit(t, p.dir, files{"a": "2\n"})
	talk := p.talk()
	first := p.rig.Worker("claude")
	run(t, talk, "git checkout -qb mine; git branch -qD main; echo 3 > a; git commit -qam mine; echo 4 > a; git stash -q; "+
		"rm gone; echo 2 > dir/staged; git add dir; chmod +x a; ln -s a link; mkdir empty; echo kept > x.log")
	want := run(t, talk, describeWorkspace).Output
	first.Stop()
	testenv.Commit(t, p.dir, files{"a": "the remote has moved on\n"})

	second := p.rig.Worker("claude")
	turn := run(t, talk, describeWorkspace)
	rig.Equal(t, turn.Output, want)
	rig.Equal(t, turn.Hint, "")
	rig.Equal(t, turn.ChangedFiles, []string{})
	run(t, talk, "echo second > dir/later")
	want = run(t, talk, describeWorkspace).Output
	run(t, p.talk(), "true")

	// A worker that was restarted has the directory, and knows nothing of it.
	second.Stop()
	second.Start()
	rig.Equal(t, run(t, talk, describeWorkspace).Output, want)
	second.Stop()

	// The first worker's directory is stale, or has been deleted by now.
	first.Start()
	rig.Equal(t, run(t, talk, describeWorkspace).Output, want)
	rig.Equal(t, run(t, talk, "echo last > a").ChangedFiles, []string{"a"})
	first.Stop()

	testenv.Must(t, os.RemoveAll(p.dir))
	p.rig.Worker("claude")
	rig.Contains(t, run(t, talk, "cat a dir/later; git log --format=%s -1; git show HEAD~:a; git fsck").Output, "last\nsecond\nmine\n2\n")
}

func TestACallerWhoHasLostARepositoryCannotGoOnWithIt(t *testing.T) {
	p := newSplitProject(t, files{"a": "private-text\n"})
	grant := func(repos string) *rig.Client {
		callersFile(p.rig, map[string]string{"caller": "push: true, repos: [" + repos + "]"})
		return p.rig.Gateway().ClientAs("caller")
	}
	allowed := grant(p.url)
	p.rig.Worker("claude")
	talk := allowed.Talk("claude", rig.Args{"context_id": "c"})
	talk.Say("[[shell echo more >> a]]", rig.Args{"repo": p.url})

	// The CLI is still warm, and the worker still has the files.
	lost := grant(p.url + "-other")
	refused := talk.Via(lost).Send("[[shell echo refused >> a]]")
	refused.Want(t, "failed", "workspace_error")
	rig.Contains(t, refused.RawError, p.url, "`repos`")
	lost.Refuses("push_branch", rig.Args{"context_id": "c", "branch": "work"}, p.url)

	rig.Equal(t, talk.Via(grant(p.url)).Say("[[shell cat a]]").Output, "ok\nprivate-text\nmore")
}

func TestIgnoredOutputNeverKeepsTheSourceFromBeingSaved(t *testing.T) {
	p := newSplitProject(t, files{"main.rs": "1\n", ".gitignore": "/target\n/small\n"})
	p.rig.Env["SHIM_MAX_WORKSPACE_MB"] = "2"
	talk := p.talk()
	first := p.rig.Worker("claude")
	built := run(t, talk, "echo 2 > main.rs; echo new > lib.rs; mkdir -p target/debug small; echo kept > small/file; "+
		"for i in 1 2 3; do head -c 1000000 /dev/urandom > target/debug/$i; done")
	rig.Contains(t, built.Hint, "too large", "target", "SHIM_MAX_WORKSPACE_MB")
	rig.Equal(t, run(t, talk, "ls target/debug/1; echo 3 >> main.rs").Hint, "")
	first.Stop()

	p.rig.Worker("claude")
	rig.Contains(t, run(t, talk, "cat main.rs lib.rs small/file; test ! -e target/debug/1").Output, "2\n3\nnew\nkept")
	wantToldOnce(t, talk, `rebuilt: ["target"]`)
}

func TestSparseFilesAndHardLinksDoNotGrowOnAMove(t *testing.T) {
	p := newSplitProject(t, files{".gitignore": "/out\n"})
	talk := p.talk()
	first := p.rig.Worker("claude")
	wantBetween(t, "a sparse file and three links", p.stores(func() {
		run(t, talk, "mkdir out; cd out; echo start > sparse; truncate -s 200M sparse; echo end >> sparse; "+
			"head -c 500000 /dev/urandom > one; ln one two; ln one three")
	}), 500_000, 900_000)
	first.Stop()

	p.rig.Worker("claude")
	moved := run(t, talk, `cd out; head -1 sparse; tail -c 4 sparse; stat -c '%s' sparse; stat -c '%n %h' one two three; `+
		`test $(du -sk . | cut -f1) -lt 2000`)
	rig.Contains(t, moved.Output, strings.Join([]string{"start", "end", "209715204", "one 3", "two 3", "three 3"}, "\n"))
}

func TestAMoveKeepsWhatTheAgentMadeOfASetUpsEdits(t *testing.T) {
	p := newProject(t, files{"undone": "base\n", "kept": "base\n", "untracked": "base\n"})
	p.withSetUp("echo set-up > undone; echo $$ > kept; touch output-$$")
	talk := p.talk()
	const look = "cat undone kept; git status -s"
	run(t, talk, "git checkout -q undone; git rm -q --cached untracked")
	want := run(t, talk, look).Output
	p.move()
	moved := run(t, talk, look)
	rig.Equal(t, moved.Output, want)
	rig.Equal(t, moved.ChangedFiles, []string{})
}

// A checkpoint that is taken while git repacks could hold neither the old objects nor the new pack.
func TestGitHasRepackedBeforeItsCommandEnds(t *testing.T) {
	p := newSplitProject(t, files{"a": "first\n"})
	talk := p.talk()
	p.rig.Worker("claude")
	run(t, talk, "git config gc.autoPackLimit 1; for i in 1 2; do echo $i > a; git commit -qam $i; git repack -q; done")

	turn := run(t, talk, "echo 3 > a; git commit -am 3 2>&1; git count-objects -v")

	rig.Contains(t, turn.Output, "Auto packing the repository for optimum performance")
	rig.Contains(t, turn.Output, "packs: 1\n")
}

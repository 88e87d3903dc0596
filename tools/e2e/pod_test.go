package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// inPod is a project whose worker has a sandbox container. It uses no Landlock.
type inPod struct {
	*project
	pod *rig.Pod
}

func newInPod(t *testing.T, first files, env ...rig.Env) inPod {
	return startPod(newProject(t, first), env...)
}

func startPod(p *project, env ...rig.Env) inPod {
	p.rig.Split()
	p.serve = p.rig.Gateway()
	p.Client = p.serve.Client()
	own := rig.Env{"SHIM_LANDLOCK_ABI": "0", "SHIM_CHART_VALUES": "workers.claude"}
	return inPod{project: p, pod: p.rig.Pod("claude", own.With(env...))}
}

func TestRealWorkRunsInASandboxContainerWithEachCLI(t *testing.T) {
	t.Parallel()
	needsOwnPlaces := rig.WorkNamed("tmp", "shm", "script", "tmux", "multiprocessing", "postgres", "java", "maven", "npm-global", "git-mv")
	for agent, work := range map[string][]rig.Work{"claude": rig.RealWork(), "codex": needsOwnPlaces, "gemini": needsOwnPlaces} {
		t.Run(agent, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t).Split()
			r.Pod(agent, r.RealWorkEnv(), rig.Env{"SHIM_LANDLOCK_ABI": "0"})
			talk := r.Gateway().Client().Talk(agent)
			talk.Say("[[note kept]]")
			talk.Do(work)
			refused := talk.Say("[[shell echo x >file || echo refused]]", rig.Args{"permission": "read"})
			rig.Contains(t, refused.Output, "refused")
			talk.Recalls("kept", rig.Args{"permission": "read"})
		})
	}
}

func TestConversationsTakeTurnsInOneSandboxContainer(t *testing.T) {
	p := newInPod(t, files{"file": "first", "dir/more": "more"})
	one := p.talk()
	other := p.talk()
	firstCLI := run(t, one, "echo one >file; mkdir -m 555 locked; git commit -qam mine; echo $PPID >$TMPDIR/cli")
	warm := run(t, one, `test "$(cat $TMPDIR/cli)" = $PPID`)
	rig.Equal(t, firstCLI.ChangedFiles, []string{"file"})
	rig.Equal(t, warm.ChangedFiles, []string{})

	second := run(t, other, "test $(cat file) = first; test ! -e locked; echo other >dir/more; git fetch")
	last := run(t, one, "test $(cat file) = one; test $(stat -c %a locked) = 555; git log --format=%s | grep mine; git fsck")
	rig.Equal(t, last.ChangedFiles, []string{})
	rig.Contains(t, p.diff(second, "start"), "+other")
	rig.Equal(t, p.contents(p.push(second, rig.Args{"branch": "other"}).Commit), files{"file": "first", "dir/more": "other"})
	p.wantPushed(last, files{"file": "one", "dir/more": "more"})

	// The worker alone is restarted, while the conversation's files are in the shared folders.
	run(t, one, "mkdir node_modules; touch node_modules/unsaved")
	p.pod.Kill()
	p.pod.Start()
	run(t, other, "test ! -e node_modules; test $(cat dir/more) = other")
	run(t, one, "test $(cat file) = one")
}

func TestReadHoldsInASandboxContainer(t *testing.T) {
	p := newInPod(t, files{"file": "first"})
	talk := p.talk()
	const attempts = `for dir in . ../*; do (echo x >$dir/file) || true; done; chmod 777 . || true
		chmod u+w ../history/*/pack/* ../history/pack/* && echo shared-history-changed; cat file; touch ~/ok $TMPDIR/ok && echo home-works`
	wantReadOnly := func(content string) {
		t.Helper()
		turn := talk.Say("[[shell "+attempts+"]]", rig.Args{"permission": "read"})
		rig.Contains(t, turn.Output, content+"\nhome-works")
		rig.Lacks(t, turn.Output, "shared-history-changed")
	}
	run(t, talk, "echo edited >file")
	wantReadOnly("edited")
	run(t, talk, "test $(cat file) = edited; echo again >file")
	wantReadOnly("again")

	// A new container mounts whichever folder is the workspace by then.
	p.pod.Sandbox.Kill()
	p.pod.RestartSandbox()
	p.pod.WaitReady()
	wantReadOnly("again")
	p.wantPushed(run(t, talk, "echo last >>file"), files{"file": "again\nlast"})
}

func TestAnAgentInASandboxContainerFindsNoSecretAndNothingOfTheLastConversation(t *testing.T) {
	secretFile := filepath.Join(testenv.Dir(t), "key")
	testenv.Write(t, secretFile, "secret-model-key")
	metrics := workerMetrics{t: t, address: testenv.FreeAddress()}
	p := newInPod(t, files{"file": "first"}, rig.Env{"ANTHROPIC_API_KEY": "", "ANTHROPIC_API_KEY_FILE": secretFile}, metrics.env())
	secrets := []string{"secret-model-key", rig.Token, p.rig.Env["SHIM_REDIS_URL"], p.rig.Env["SHIM_NATS_URL"], p.rig.Env["SHIM_GIT_TOKEN"]}
	strays := rig.NewStrays(t)

	run(t, p.talk(), `for dir in . ~ $TMPDIR /dev/shm; do
			mkdir $dir/left-over; echo left-over >$dir/left-over/file; chmod 0 $dir/left-over
		done
		python3 -c 'import os; [os.setxattr(d, "user.left-over", b"x") for d in (".", os.environ["HOME"], os.environ["TMPDIR"])]'
		ipcmk -M 4321; ipcmk -Q; ipcmk -S 1; taskset -p 1 1; kill -STOP 1; kill -INT 1; kill -SEGV 1; `+strays.Detach())
	reader := p.talk()
	reader.Say("[[shell echo left-over >../unused/left-over]]", rig.Args{"permission": "read"})

	found := p.talk().Say(`[[shell env; cat /proc/*/environ /proc/*/cmdline | tr '\0' ' '; cat ` + secretFile + `
		ls -laR ` + p.pod.DataDir + ` /dev/shm ; tail -qn +2 /proc/sysvipc/* | sed 's/^/ipc''-object/'; echo cores $(nproc)
		python3 -c 'import os; print([os.listxattr(d) for d in (".", os.environ["HOME"], os.environ["TMPDIR"])])'
		python3 -c 'import urllib.request as r; r.urlopen("http://` + metrics.address + `/metrics")' 2>&1 | tail -n 1]]`).Output
	rig.Contains(t, found, rig.Binary(t)+" sandbox", "cores "+strings.TrimSpace(rig.Shell(t, "nproc")), "403")
	rig.Lacks(t, found, secrets...)
	rig.Lacks(t, found, "left-over", "ipc-object", rig.Binary(t)+" worker", "label.json", "/workers")
	rig.Equal(t, strays.Count(), 0)
	rig.Equal(t, p.pod.Sandbox.Exited(), false)

	// What cannot be undone costs the container its life.
	run(t, p.talk(), "prlimit --pid 1 --nofile=100:100")
	next := p.talk().Go("[[shell echo files $(ulimit -Hn) end]]")
	p.pod.RestartSandbox()
	turn := <-next
	turn.Want(t, "completed", "")
	rig.Lacks(t, turn.Output, "files 100 end")
}

func TestLinksAndPipesInASandboxContainerLeadToNoSecret(t *testing.T) {
	outside := testenv.Dir(t)
	secretCommit := testenv.Commit(t, outside, files{"secret": "the-workers-secret"})
	secret := filepath.Join(outside, "secret")
	p := newInPod(t, files{"file": "first", "pipe": "first", "dir/secret": "first"})

	talk := p.talk()
	swapped := run(t, talk, fmt.Sprintf(`ln -sf %[1]s file; rm -r dir; ln -s %[2]s dir
		ln -s %[1]s .gitignore; ln -s %[1]s .lfsconfig; ln -sf %[1]s ~/.gitconfig; ln -s %[1]s CLAUDE.md
		mkdir -p .git/info; echo %[2]s/.git/objects >>.git/objects/info/alternates; printf '[include]\npath=%[1]s\n' >>.git/config
		for dir in "$PWD" ~ $TMPDIR; do ! mv $dir $dir.aside; done`, secret, outside))
	seen := swapped.Output + swapped.Hint + p.diff(swapped, "start")
	seen += p.Call("read_file", rig.Args{"context_id": swapped.ContextID, "path": "file"}).Text
	seen += p.Call("read_file", rig.Args{"context_id": swapped.ContextID, "path": "dir/secret"}).Text
	piped := run(t, talk, "rm pipe .gitignore CLAUDE.md; mkfifo pipe CLAUDE.md .git/info/attributes")
	seen += piped.Hint + p.Call("read_file", rig.Args{"context_id": swapped.ContextID, "path": "pipe"}).Text
	run(t, talk, "rm pipe CLAUDE.md .git/info/attributes; echo "+secretCommit+" >.git/refs/heads/main")
	seen += p.Call("push_branch", pushArgs(swapped, nil)).Text
	rig.Contains(t, seen, "+"+secret)
	seen += p.git("cat-file", "--batch-all-objects", "--batch")

	for _, replace := range []string{"ln -s " + secret, "mkfifo"} {
		talk := p.talk()
		talk.Say("[[note kept]]")
		turn := talk.Send("[[shell for f in $(find ~ -name '*.jsonl'); do rm $f; " + replace + " $f; echo swapped; done]] [[then ok]]")
		seen += turn.Output + turn.RawError
		run(t, p.talk(), "true")
		after := talk.Send("[[shell find ~ -type f -exec cat {} +]]")
		seen += after.Output + after.RawError
	}
	rig.Lacks(t, seen, "the-workers-secret")
	content, err := os.ReadFile(secret)
	testenv.Must(t, err)
	rig.Equal(t, string(content), "the-workers-secret")
}

func TestASandboxContainerHasPreparedWorkspacesAndRunsTheirSetUpOnce(t *testing.T) {
	prepared := newPreparing(t, files{"file": "first", ".gitignore": "tool/"},
		`prepared: 2, setup: "mkdir tool; echo $PWD >tool/path; date +%N >tool/run"`)
	p := startPod(prepared.project, rig.Env{"SHIM_LOG_LEVEL": "debug"})
	shared := filepath.Join(p.pod.DataDir, "sandbox")
	// The marker lasts only as long as the CLI that has been started ahead.
	markSpare := func(made int) {
		t.Helper()
		testenv.Eventually(t, time.Minute, "a CLI waits in a prepared workspace", func() bool {
			before := strings.Count(p.pod.Log(), "spare ready")
			time.Sleep(1500 * time.Millisecond)
			return before >= made && before == strings.Count(p.pod.Log(), "spare ready")
		})
		testenv.Write(t, filepath.Join(shared, "tmp", "marker"), "started-ahead\n")
	}
	const script = "echo $(cat $TMPDIR/marker file) $(test $(cat tool/path) = $PWD && echo path-holds) " +
		"$(git status --short) $(cat tool/run)"

	markSpare(2)
	first := prepared.task(p.Client, script+"; echo used >file")
	rig.Contains(t, first, "started-ahead first path-holds")
	markSpare(3)
	rig.Equal(t, prepared.task(p.Client, script), first)

	// A conversation keeps its CLI, although a workspace is missing then.
	talk := p.talk()
	run(t, talk, "echo warm >$TMPDIR/marker")
	time.Sleep(time.Second)
	rig.Contains(t, run(t, talk, script).Output, strings.Replace(first, "started-ahead", "warm", 1))

	p.commitOn("main", files{"file": "moved"})
	rig.Contains(t, prepared.task(p.Client, script, rig.Args{"permission": "read"}), "moved path-holds")
}

func TestAMemoryHogInASandboxContainerFailsAloneAndItsConversationGoesOn(t *testing.T) {
	p := newInPod(t, files{"file": "first"})
	use := func(mebibytes int) {
		testenv.Write(t, filepath.Join(p.pod.Cgroup, "memory.stat"), fmt.Sprintf("anon %d\nfile 999999999999\n", mebibytes<<20))
	}
	use(100)
	testenv.Write(t, filepath.Join(p.pod.Cgroup, "memory.max"), "1073741824\n")
	p.pod.Sandbox.Kill()
	p.pod.RestartSandbox()
	p.pod.WaitReady()
	talk := p.talk()
	talk.Say("[[note kept]]")
	strays := rig.NewStrays(t)

	for edit, pass := range map[string]func(){"stopped": func() { use(1000) }, "killed": p.pod.Sandbox.Kill} {
		hog := talk.Go("[[shell echo " + edit + " >file; " + strays.Sleep() + "]]")
		strays.WaitFor(1, 30*time.Second)
		pass()
		turn := <-hog
		turn.Want(t, "failed", "limit_exceeded")
		rig.Contains(t, turn.RawError, edit, "1024 MiB", "raise workers.claude.resources.limits.memory")
		rig.Equal(t, turn.ChangedFiles, []string{"file"})
		use(100)
		if edit == "killed" {
			p.pod.WaitUnready("container is not running")
			p.pod.RestartSandbox()
		}
		run(t, talk, "test $(cat file) = "+edit)
		talk.Recalls("kept")
	}
}

func TestADiskHogFailsAloneAndKeepsItsEdits(t *testing.T) {
	p := newProject(t, files{"file": "first"})
	p.rig.Env["SHIM_MAX_DATA_MB"] = "64"
	strays := rig.NewStrays(t)
	done := filepath.Join(testenv.Dir(t), "done")
	p.rig.Env["SHIM_READ_PATHS"] = filepath.Dir(done)
	bystander := p.talk().Go("[[shell until test -e " + done + "; do sleep 0.1; done]]")

	talk := p.talk()
	hog := talk.Send("[[shell echo edited >file; mkdir -p out/deep; " +
		"for n in 1 2 3 4 5 6 7 8; do head -c 10M /dev/zero >out/deep/$n; done; " + strays.Sleep() + "]]")
	hog.Want(t, "failed", "limit_exceeded")
	rig.Contains(t, hog.RawError, "64 MiB", "raise SHIM_MAX_DATA_MB")
	rig.Contains(t, hog.Hint, "were deleted", "out/deep/")
	testenv.Write(t, done, "")
	(<-bystander).Want(t, "completed", "")
	run(t, talk, "test $(cat file) = edited; test $(du -sm out | cut -f 1) -lt 20")
	wantToldOnce(t, talk, "raise SHIM_MAX_DATA_MB. To make room, ")
}

func TestASetUpCommandThatFillsTheDiskIsStoppedAndNamesTheLimit(t *testing.T) {
	p := newPreparing(t, files{"file": "first"}, `prepared: 0, setup: "head -c 70M /dev/zero >big; sleep 600"`)
	p.rig.Env["SHIM_MAX_DATA_MB"] = "64"
	turn := p.talk().Send("hi")
	turn.Want(t, "failed", "limit_exceeded")
	rig.Contains(t, turn.RawError, "set-up command", "raise SHIM_MAX_DATA_MB")
}

func TestASetUpInASandboxContainerSharesNothingOfTheRepositoriesBesideIt(t *testing.T) {
	prepared := newPreparing(t, files{".gitignore": "out"}, `prepared: 0, setup: "cat ../*/private >out || true"`)
	p := startPod(prepared.project)
	for _, name := range []string{"closed", "open"} {
		testenv.Commit(t, filepath.Join(p.dir, "..", name), files{"private": name})
	}
	testenv.Git(t, p.dir+"/../open", "checkout", "-qb", "chosen")
	testenv.Commit(t, p.dir+"/../open", files{"private": "chosen"})
	testenv.Git(t, p.dir+"/../open", "checkout", "-q", "main")
	wantOutput := func(name, ref, want string) {
		t.Helper()
		repos := []rig.Args{{"url": p.url, "path": "app"}, {"url": strings.TrimSuffix(p.url, "app") + name, "path": "lib", "ref": ref}}
		rig.Contains(t, run(t, p.Talk("claude", rig.Args{"repos": repos}), "echo made-from-$(cat app/out)").Output, "made-from-"+want)
	}
	wantOutput("closed", "", "closed")
	wantOutput("open", "chosen", "chosen")
	wantOutput("open", "", "open")
}

func TestACommitInASandboxContainerCopiesNoUnchangedFile(t *testing.T) {
	p := newInPod(t, files{"a/changed": "1", "b/one": "2", "b/two": "3"})
	talk := p.talk()
	// Each commit adds itself, two trees and a file.
	rig.Contains(t, run(t, talk, "echo x >a/changed; git add -A; git commit -qm x; git count-objects").Output, "\n4 objects")
	run(t, p.talk(), "true")
	rig.Contains(t, run(t, talk, "echo y >a/changed; git add -A; git commit -qm y; git count-objects").Output, "\n8 objects")
}

func TestAConversationGoesOnAfterItsAgentHasReplacedTheTranscriptsFolder(t *testing.T) {
	p := newInPod(t, files{"file": "first"})
	for _, replace := range []string{"ln -s /etc $folder", "touch $folder", "rm -r ~/.claude; ln -s /etc ~/.claude"} {
		talk := p.talk()
		talk.Say("[[note kept]]")
		talk.Send("[[shell folder=$(dirname $(find ~ -name '*.jsonl')); rm -r $folder; " + replace + "]]")
		run(t, p.talk(), "true")
		talk.Recalls("kept")
	}
}

func TestAFailedCheckGoesBackToTheCLIInASandboxContainer(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Split()
	r.Model.Interpret = func(prompt string) string {
		if strings.HasPrefix(prompt, "The check has failed") {
			return "[[shell echo right > sum]] [[say Mended.]]"
		}
		return prompt
	}
	r.Pod("claude", rig.Env{"SHIM_LANDLOCK_ABI": "0"})
	done := r.Gateway().Client().Talk("claude").Say("[[shell echo wrong > sum]]", rig.Args{"verify": "grep right sum"})
	rig.Equal(t, []any{done.Output, done.Verification.Passed, done.Verification.Rounds, done.Resumed}, []any{"Mended.", true, 1, 0})
}

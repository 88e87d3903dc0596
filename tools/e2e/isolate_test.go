package e2e_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/tools/rig"
)

// newCheckout returns a repository with an uncommitted edit and installed packages, inside a folder of its own.
func newCheckout(t *testing.T) string {
	dir := filepath.Join(testenv.Dir(t), "app")
	testenv.Commit(t, dir, map[string]string{".gitignore": "node_modules\n", "web/a": "1\n"})
	testenv.Git(t, dir, "branch", "earlier")
	testenv.Commit(t, dir, map[string]string{"web/b": "1\n"})
	testenv.Write(t, dir+"/web/a", "uncommitted\n")
	testenv.Write(t, dir+"/node_modules/package", "installed\n")
	return dir
}

func applyJob(client *rig.Client, args rig.Args) []string {
	client.T.Helper()
	var applied api.ApplyResult
	client.Decode("apply_changes", args, &applied)
	return applied.ChangedFiles
}

func inFolder(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	return rig.Run(t, cmd).Want(t, 0)
}

func TestAnIsolatedConversationIsStoredForkedReviewedAndApplied(t *testing.T) {
	r, prompts := standInRig(t)
	project := newCheckout(t)
	serve := r.Serve(rig.Env{"SHIM_WORKDIR": project})
	client := serve.Client()
	talk := client.Talk("claude", rig.Args{"context_id": "fix"})
	first := talk.Say("[[note one]] [[shell echo one >>a; git -c user.name=a -c user.email=a@b commit -qam mine]]",
		rig.Args{"isolate": true, "working_directory": "web"})
	rig.Equal(t, []any{first.ChangedFiles, first.CopyOf}, []any{[]string{"web/a"}, project})
	rig.Contains(t, first.Hint, "apply_changes", first.JobID)
	rig.Equal(t, client.ReadAll("read_file", rig.Args{"context_id": "fix", "path": "web/a"}), "uncommitted\none\n")

	unpacked := testenv.Dir(t)
	testenv.Write(t, unpacked+"/export", r.Run(rig.Env{"SHIM_URL": serve.URL}, "sessions", "export", "fix").Want(t, 0))
	const check = `tar xzf export; cd workspace; git fsck --no-dangling 2>&1; git status -s; git log --all --format=%s`
	rig.Equal(t, inFolder(t, unpacked, check), "mine\na commit\n")

	const instructions = `Mind the locks. [[json {"summary":"All is well.","findings":[]}]]`
	r.Run(rig.Env{"SHIM_URL": serve.URL}, "review", "claude", "--context", "fix", instructions).Want(t, 0, "All is well.")
	reviewed := strings.Join(prompts.all(), "")
	rig.Contains(t, reviewed, "Mind the locks.", "+one")
	rig.Lacks(t, reviewed, "+uncommitted")

	fork := client.Talk("claude").Say("[[shell echo fork >>a; cat a ../node_modules/package]]", rig.Args{"fork_from": "fix"})
	rig.Contains(t, fork.Output, "uncommitted\none\nfork\ninstalled")
	rig.Equal(t, inFolder(t, project, "cat web/a"), "uncommitted\n")
	rig.Equal(t, applyJob(client, rig.Args{"job_id": first.JobID}), []string{"web/a"})

	serve.Stop()
	copies, _ := filepath.Glob(serve.DataDir + "/workers/claude-1/*/work")
	for _, work := range copies {
		testenv.Must(t, os.RemoveAll(filepath.Dir(work)))
	}
	serve.Start()
	second := talk.Say("[[shell sed -i s/one/two/ a; cat ../node_modules/package; git rev-list --count HEAD]]")
	rig.Contains(t, second.Output, "installed\n3")
	talk.Recalls("one")
	applyJob(client, rig.Args{"job_id": second.JobID})
	rig.Equal(t, inFolder(t, project, "cat web/a; git status -s; git rev-list --count HEAD"), "uncommitted\ntwo\n M web/a\n2\n")
}

func TestAConfinedAgentCommitsFromACopysSubfolder(t *testing.T) {
	t.Parallel()
	project := newCheckout(t)
	client := rig.New(t).StandIn().Serve(rig.Env{"SHIM_ISOLATION": "context", "SHIM_WORKDIR": project}).Client()
	const work = "[[shell echo one >>a; git commit -qam mine; git log --format=%s; cat ../node_modules/package]]"
	turn := client.Talk("claude").Say(work, rig.Args{"isolate": true, "working_directory": "web"})
	rig.Contains(t, turn.Output, "mine\na commit", "installed")
	rig.Equal(t, applyJob(client, rig.Args{"job_id": turn.JobID}), []string{"web/a"})
	rig.Equal(t, inFolder(t, project, "cat web/a"), "uncommitted\none\n")
}

func TestAConversationInTheFolderItselfIsUndoneOrForkedIntoACopy(t *testing.T) {
	r, prompts := standInRig(t)
	project := newCheckout(t)
	client := r.Serve(rig.Env{"SHIM_WORKDIR": project}).Client()
	talk := client.Talk("claude", rig.Args{"context_id": "here"})
	turn := talk.Say("[[note one]] [[shell echo one >>web/a]]")
	client.Refuses("apply_changes", rig.Args{"job_id": turn.JobID}, "nothing to apply")
	talk.Send("no", rig.Args{"isolate": true}).Want(t, "failed", "workspace_error")
	rig.Equal(t, talk.Say("as before", rig.Args{"isolate_edits": true}).CopyOf, "")

	fork := client.Talk("claude").Say("[[recall]] [[shell echo fork >web/b]]", rig.Args{"fork_from": "here", "isolate": true})
	rig.Contains(t, fork.Output, "You told me: one")
	rig.Lacks(t, client.ReadAll("read_job", rig.Args{"job_id": fork.JobID, "part": "diff", "since": "start"}), "web/a")

	applyJob(client, rig.Args{"job_id": turn.JobID, "reverse": true})
	rig.Equal(t, inFolder(t, project, "cat web/a web/b"), "uncommitted\n1\n")
	talk.Say("go on")
	rig.Contains(t, strings.Join(prompts.all(), ""), "The user has undone")
}

func TestAMessageBehindARefusedCopyDoesNotRunInTheFolder(t *testing.T) {
	r, _ := standInRig(t)
	project := newCheckout(t)
	testenv.Write(t, project+"/large", strings.Repeat("x", 2<<20))
	client := r.Split().Gateway().Client()
	talk := client.Talk("claude", rig.Args{"wait_s": 0, "working_directory": project})
	ids := []string{talk.Send("first", rig.Args{"isolate": true}).JobID, talk.Send("[[shell touch trampled]]").JobID}
	r.Worker("claude", rig.Env{"SHIM_WORKDIR": project, "SHIM_MAX_WORKSPACE_MB": "1"})
	client.Refuses("wait_for_job", rig.Args{"job_id": ids[0]}, "SHIM_MAX_WORKSPACE_MB")
	client.Refuses("wait_for_job", rig.Args{"job_id": ids[1]}, "this message was not run")
}

func TestOfTwoConflictingTasksThatAreAppliedAtOnceOneWinsWhole(t *testing.T) {
	r, _ := standInRig(t)
	project := newCheckout(t)
	r.Split().Env["SHIM_ISOLATION"] = "context"
	client := r.Gateway().Client()
	r.Worker("claude", rig.Env{"SHIM_WORKDIR": project})
	var ids []string
	for _, name := range []string{"x", "y"} {
		ids = append(ids, client.Ask("claude", "[[shell for i in $(seq 30) a; do echo "+name+" >web/$i; done]]", rig.Args{"isolate": true}))
	}
	for _, id := range ids {
		rig.Contains(t, client.Answer(id), "apply_changes")
	}
	r.Worker("claude") // This one does not see the folder, and must get neither job.

	refused := make([]bool, len(ids))
	var applying sync.WaitGroup
	for i, id := range ids {
		applying.Go(func() {
			reply, err := client.Try(t.Context(), "apply_changes", rig.Args{"job_id": id})
			refused[i] = err == nil && reply.IsError && strings.Contains(reply.Text, "nothing was changed")
		})
	}
	applying.Wait()
	winner := map[int]string{0: "y", 1: "x"}[slices.Index(refused, true)]
	rig.Equal(t, inFolder(t, project, "cat web/a web/[0-9]* | uniq -c | xargs; ls -A | xargs"),
		"31 "+winner+"\n.git .gitignore node_modules web\n")
}

func TestApplyingIsRefusedInsideAReadOnlyTurn(t *testing.T) {
	r, _ := standInRig(t)
	project := newCheckout(t)
	run := func(env rig.Env, args ...string) rig.Ran {
		cmd := r.Command(env, args...)
		cmd.Dir = project
		return rig.Run(t, cmd)
	}
	r.Local()
	id := strings.TrimSpace(run(nil, "ask", "claude", "--isolate", "-b", "[[shell echo 2 >web/b]]").Want(t, 0))
	run(nil, "jobs", "wait", id).Want(t, 0, "agentshim jobs apply "+id)
	run(rig.Env{"AGENTSHIM_TURN": "read 1"}, "jobs", "apply", id).Want(t, 2, "forbidden_permission")
	rig.Equal(t, inFolder(t, project, "cat web/b"), "1\n")
	rig.Equal(t, run(rig.Env{"AGENTSHIM_TURN": "edit 1"}, "jobs", "apply", id).Want(t, 0), "web/b\n")
}

func TestGitLFSFilesAreAppliedAndUndoneWithTheirContents(t *testing.T) {
	r, _ := standInRig(t)
	project := testenv.Dir(t)
	const git = "git -c user.name=a -c user.email=a@b"
	withLFS := "export HOME=" + r.Home + " PATH=" + r.Env["PATH"] + "; "
	inFolder(t, project, withLFS+"git init -q; git lfs install; git lfs track '*.bin'; echo old >a.bin; git add -A; "+git+" commit -qm a")
	client := r.Serve(rig.Env{"SHIM_WORKDIR": project}).Client()
	id := client.Ask("claude", "[[shell echo new >a.bin; "+git+" commit -qam mine; echo added >b.bin]]", rig.Args{"isolate": true})
	client.Answer(id)
	applyJob(client, rig.Args{"job_id": id})
	rig.Equal(t, inFolder(t, project, "cat *.bin; find .git/lfs/objects -type f | wc -l"), "new\nadded\n1\n")
	applyJob(client, rig.Args{"job_id": id, "reverse": true})
	rig.Equal(t, inFolder(t, project, "cat *.bin"), "old\n")
}

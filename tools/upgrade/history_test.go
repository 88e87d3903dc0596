package upgrade_test

import (
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// The golden data holds what makeHistory and leaveUnfinishedJobs did when it was written. Write it again after changing either.

// talkIn returns the conversation with that context_id.
func talkIn(client *rig.Client, contextID string) *rig.Conversation {
	return client.Talk("claude", rig.Args{"context_id": contextID})
}

// shell returns a prompt that runs a command, and is answered with its output.
func shell(command string) string { return "[[shell " + command + "]]" }

var noWait = rig.Args{"wait_s": 0}

// sendRetriable sends a message that has a request_id, so that sending it again joins the first job.
func sendRetriable(client *rig.Client) rig.Turn {
	return talkIn(client, "notes").Say("[[note c]] [[say noted]]", rig.Args{"request_id": "only-once"})
}

// makeHistory has a deployment store some of everything.
func makeHistory(t *testing.T, client *rig.Client, dir string) {
	notes := talkIn(client, "notes")
	notes.Say("[[note a]] " + shell(`echo one > list; echo x > doomed; mkdir docs; echo 'grüß dich' > docs/hello.txt`))
	const specialFiles = `ln -s list link; echo 'echo ran' > run; chmod +x run; printf '\0\1' > binary`
	notes.Say("[[note b]] " + shell("echo two >> list; rm doomed; "+specialFiles))
	sendRetriable(client)
	notes.Say("[[count 3000]] " + strings.Repeat("This prompt and its answer are too long to lie in a record. ", 200))
	notes.Say(`[[say {"ok":true}]]`, rig.Args{"output_schema": rig.Args{"type": "object"}})

	testenv.Commit(t, repoDir(dir), map[string]string{"README": "first\n", "old": "old\n"})
	project := talkIn(client, "project")
	project.Say("[[note cloned]] "+shell("echo second >> README; rm old"), rig.Args{"repo": repoURL})
	push(client, "project")
	// The file holds a directive, which the stand-in follows when it reviews the diff.
	project.Say(shell(`printf '\133\133say {"summary":"fine","findings":\133\135}\135\135\n' > unpushed`))
	talkIn(client, "fork").Say("[[note forked]] "+shell("echo fork > own"), rig.Args{"fork_from": "project"})

	var review struct{ Summary string }
	client.Decode("review", rig.Args{"agent": "claude", "fork_from": "project"}, &review)
	rig.Equal(t, review.Summary, "fine")
	client.Answer(client.Ask("claude", shell("echo task > result")))

	mishaps := talkIn(client, "mishaps")
	mishaps.Say("[[note before]]")
	mishaps.Send("[[crash]]").Want(t, "failed", "cli_error")
	mishaps.Send("[[stall]]", rig.Args{"timeout_s": 1}).Want(t, "timeout", "timeout")
	client.Call("kill_job", rig.Args{"job_id": startEndlessTurn(t, mishaps)})

	talkIn(client, "reset").Say("[[note forgotten]]")
	client.Call("reset_session", rig.Args{"context_id": "reset"})
}

// startEndlessTurn returns the ID of a job that is running.
func startEndlessTurn(t *testing.T, talk *rig.Conversation) string {
	jobID := talk.Send("[[wait 1h]]", noWait).JobID
	testenv.Eventually(t, time.Minute, "the turn runs", func() bool { return talk.Client.Status(jobID).PID != 0 })
	return jobID
}

// push pushes a conversation to its branch, and returns the commit.
func push(client *rig.Client, contextID string) string {
	var pushed struct{ Commit string }
	client.Decode("push_branch", rig.Args{"context_id": contextID, "branch": contextID}, &pushed)
	return pushed.Commit
}

// leaveUnfinishedJobs leaves one job running, and another waiting behind it.
func leaveUnfinishedJobs(t *testing.T, client *rig.Client) {
	talk := talkIn(client, "interrupted")
	talk.Say("[[note saved]]")
	startEndlessTurn(t, talk)
	talk.Send("[[recall]]", noWait)
}

func checkInterruptedJobs(t *testing.T, client *rig.Client) {
	newestFirst := client.Jobs(rig.Args{"context_id": "interrupted", "status_filter": "all"})
	rig.Equal(t, len(newestFirst), 3)
	rig.Equal(t, client.Answer(newestFirst[0]), "You told me: saved")
	rig.Contains(t, client.Status(newestFirst[1]).Error, "worker_lost")
}

// continueHistory goes on with each conversation that makeHistory began.
func continueHistory(t *testing.T, client *rig.Client, dir string) {
	retried := sendRetriable(client)
	rig.Equal(t, retried.Joined, true)
	rig.Equal(t, retried.Turn, 3)

	notes := talkIn(client, "notes")
	talkIn(client, "new-fork").Recalls("a, b, c", rig.Args{"fork_from": "notes"})
	rig.Equal(t, notes.Recalls("a, b, c").Turn, 6)
	turn := notes.Say("[[note d]] " + shell("echo three >> list; cat link; ./run"))
	rig.Contains(t, turn.Output, "one\ntwo\nthree\nran")
	rig.Equal(t, turn.ChangedFiles, []string{"list"})
	wholeDiff := client.ReadAll("read_job", rig.Args{"job_id": turn.JobID, "part": "diff", "since": "start"})
	rig.Contains(t, wholeDiff, "+one\n+two\n+three\n", "+grüß dich", "new file mode 100755", "new file mode 120000", "b/binary")
	rig.Lacks(t, wholeDiff, "doomed")

	remote := repoDir(dir)
	firstPush := testenv.Git(t, remote, "rev-parse", "agentshim/project")
	talkIn(client, "project").Say(shell("echo third >> README"))
	secondPush := push(client, "project")
	rig.Equal(t, testenv.Git(t, remote, "rev-parse", secondPush+"^"), firstPush)
	rig.Equal(t, testenv.Git(t, remote, "diff", "--name-status", "main", secondPush), "M\tREADME\nD\told\nA\tunpushed")
	rig.Equal(t, testenv.Git(t, remote, "show", secondPush+":README"), "first\nsecond\nthird")
	rig.Equal(t, testenv.Git(t, remote, "diff", "--name-status", "main", push(client, "fork")), "M\tREADME\nD\told\nA\town\nA\tunpushed")
	talkIn(client, "shared").Say("[[note shared]] "+shell("echo fourth >> README"), rig.Args{"fork_from": "project"})

	talkIn(client, "fork").Recalls("cloned, forked")
	talkIn(client, "mishaps").Recalls("before")
	talkIn(client, "reset").Recalls("nothing")
}

// checkContinuedHistory sees that conversations which both versions have added to can be restored,
// and that a fork of the release's clone outlives that clone.
func checkContinuedHistory(t *testing.T, client *rig.Client, dir string) {
	notes := talkIn(client, "notes")
	notes.Recalls("a, b, c, d")
	rig.Contains(t, notes.Say(shell("cat link docs/hello.txt; ./run")).Output, "one\ntwo\nthree\ngrüß dich\nran")
	project := talkIn(client, "project")
	project.Recalls("cloned")
	rig.Contains(t, project.Say(shell("cat README; git log --format=%s")).Output, "first\nsecond\nthird\na commit")

	client.Call("reset_session", rig.Args{"context_id": "project"})
	shared := talkIn(client, "shared")
	shared.Recalls("cloned, shared")
	turn := shared.Say(shell("echo fifth >> README; git log --format=%s"))
	rig.Contains(t, turn.Output, "a commit")
	wholeDiff := client.ReadAll("read_job", rig.Args{"job_id": turn.JobID, "part": "diff", "since": "start"})
	rig.Contains(t, wholeDiff, "+second\n+third\n+fourth\n+fifth\n", "b/unpushed", "-old")
	rig.Equal(t, testenv.Git(t, repoDir(dir), "show", push(client, "shared")+":README"), "first\nsecond\nthird\nfourth\nfifth")
}

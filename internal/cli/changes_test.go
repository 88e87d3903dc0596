package cli

import "testing"

func TestApplyPrintsThePathsOrTheConflict(t *testing.T) {
	f := newFixture(t)
	f.tool("apply_changes", `{"directory":"/app","changedFiles":["a","b"],"hint":"Mind c."}`, "workspace_error: a conflict")
	const notes = "These paths were changed in /app.\nMind c.\n"
	equal(t, f.run("jobs", "apply", "j1", "--reverse"), outcome{stdout: "a\nb\n", stderr: notes})
	contains(t, f.calls.String(), `apply_changes {"job_id":"j1","reverse":true}`)
	equal(t, f.run("jobs", "apply", "j1"), outcome{code: 2, stderr: "agentshim: workspace_error: a conflict\n"})
}

func TestPushFollowsItsJobIfTheCallReturnsEarly(t *testing.T) {
	f := newFixture(t)
	const pushed = `{"branch":"agentshim/b","commit":"c1","new":1}`
	f.tool("push_branch", pushed, `{"jobId":"j1","status":"running"}`)
	equal(t, f.run("push", "fix", "b", "--json", "-m", "Fix", "--keep-commits").stdout, pushed+"\n")
	contains(t, f.calls.String(), `push_branch {"context_id":"fix","branch":"b","message":"Fix","keep_commits":true}`)
	f.job("j1", "codex", "", `{"state":"completed","output":"{\"branch\":\"agentshim/b\",\"commit\":\"c2\"}"}`)
	equal(t, f.run("push", "fix", "b"), outcome{stdout: "agentshim/b c2\n"})
}

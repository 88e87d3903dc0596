package adapters_test

import (
	"path/filepath"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/tools/rig"
)

func rewind(talk *rig.Conversation, turn int) api.RewindResult {
	var result api.RewindResult
	talk.Client.Decode("rewind_session", with(talk.Args, rig.Args{"turn": turn}), &result)
	return result
}

func TestARewindTakesBackTheConversationAndItsFilesAndCanBeUndone(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		origin := testenv.Dir(t)
		testenv.Commit(t, origin, map[string]string{"log": "start\n"})
		client := r.Serve(rig.Env{"SHIM_ALLOWED_REPOS": "file://" + origin}).Client()
		talk := client.Talk(agent, full)
		talk.Say("[[note a]] [[shell echo a >> log]]", rig.Args{"repo": "file://" + origin})
		bad := talk.Say("[[note b]] [[shell echo b >> log; touch junk; git add -A; git -c user.name=n -c user.email=e commit -qm bad]]")

		rig.Equal(t, rewind(talk, 1).FilesRewound, true)
		rig.Equal(t, client.ReadAll("read_file", with(talk.Args, rig.Args{"path": "log"})), "start\na\n")
		third := talk.Say("[[note c]] [[shell echo c >> log; ls; git log --format=%s]]")
		rig.Lacks(t, third.Output, "junk", "bad")
		rig.Lacks(t, lastRequest(t, r).Body, "[[note b]]")
		rig.Equal(t, []any{third.Turn, third.ChangedFiles}, []any{3, []string{"log"}})
		rig.Contains(t, client.ReadAll("read_job", rig.Args{"job_id": third.JobID, "part": "diff", "since": "start"}), " start\n+a\n+c\n")
		rig.Contains(t, client.ReadAll("read_job", rig.Args{"job_id": bad.JobID, "part": "diff"}), "+b\n")

		fork := client.Talk(agent, full).Say("[[shell cat log]] [[recall]]", rig.Args{"fork_from": talk.Args["context_id"], "fork_turn": 2})
		rig.Equal(t, fork.Output, "You told me: a, b")
		rig.Contains(t, lastRequest(t, r).Fresh[0], "start\na\nb")

		rewind(talk, 2)
		rig.Equal(t, client.ReadAll("read_file", with(talk.Args, rig.Args{"path": "log"})), "start\na\nb\n")
	})
}

func TestInAUsersFolderOnlyTheConversationGoesBack(t *testing.T) {
	t.Parallel()
	r := relayRig(t)
	dir := withWorkdir(r)
	testenv.Commit(t, dir, map[string]string{"log": "start\n"})
	client := r.Serve().Client()
	talk := client.Talk("claude", full)
	talk.Say("[[note tulip]]")
	talk.Say("[[note thistle]] [[shell touch made]]")

	result := rewind(talk, 1)
	rig.Equal(t, result.FilesRewound, false)
	rig.Contains(t, result.Hint, "Only the conversation went back")
	rig.Equal(t, len(talk.Recalls("tulip").ChangedFiles), 0)
	rig.Contains(t, lastRequest(t, r).Prompt(), "the files are as those turns left them")
	rig.Equal(t, exists(filepath.Join(dir, "made")), true)

	source := rig.Args{"fork_from": talk.Args["context_id"], "fork_agent": "claude", "fork_history": true}
	rig.Lacks(t, client.Talk("codex").Say("hello", source).Hint, "lacks some earlier turns")
	rig.Contains(t, lastRequest(t, r).Body, "tulip")
	rig.Lacks(t, lastRequest(t, r).Body, "thistle")

	earlier := client.Talk("claude").Recalls("tulip", rig.Args{"fork_from": talk.Args["context_id"], "fork_turn": 1})
	rig.Contains(t, earlier.Hint, "Only the conversation went back")

	client.Refuses("rewind_session", with(talk.Args, rig.Args{"turn": 9}), "turn 9 is not kept", "has had 3")
	client.Refuses("rewind_session", with(talk.Args, rig.Args{"turn": 1.5}), "the number of a turn")
	client.Refuses("send_message", with(source, rig.Args{"agent": "codex", "text": "hello", "fork_turn": 9}), "turn 9 is not kept")
	running := talk.Send("[[wait 1h]]", rig.Args{"wait_s": 0})
	client.Refuses("rewind_session", with(talk.Args, rig.Args{"turn": 1}), "busy", running.JobID)
	client.Call("kill_job", rig.Args{"job_id": running.JobID})
}

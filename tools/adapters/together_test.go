package adapters_test

import (
	"fmt"
	"maps"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestAForkGoesItsOwnWay(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		client := r.Serve(rig.Env{"SHIM_ISOLATION": "context"}).Client()
		first := client.Talk(agent, rig.Args{"context_id": "first"})
		first.Say("[[note shared]] [[shell echo one > file; head -c 600000 /dev/urandom > large]]")
		fork := client.Talk(agent)
		turn := fork.Say("[[note forked]] [[shell echo two >> file; cat file]]", rig.Args{"fork_from": "first"})
		rig.Contains(t, turn.Output, "one\ntwo")
		rig.Equal(t, []any{turn.Turn, turn.ChangedFiles}, []any{2, []string{"file"}})
		first.Recalls("shared")
		rig.Equal(t, client.ReadAll("read_file", with(first.Args, rig.Args{"path": "file"})), "one\n")
		client.Refuses("send_message", with(fork.Args, rig.Args{"text": "again", "fork_from": "first"}), "a new context")
		ontoItself := with(first.Args, rig.Args{"text": "itself", "fork_from": "first", "create_new": true})
		client.Refuses("send_message", ontoItself, "a new context")
		client.Call("reset_session", first.Args)
		fork.Recalls("shared, forked", rig.Args{"permission": "read"})
		diff := client.ReadAll("read_job", rig.Args{"job_id": turn.JobID, "part": "diff", "since": "start"})
		rig.Contains(t, diff, "+one\n+two\n", "b/large")
	})
}

func with(args, more rig.Args) rig.Args {
	args = maps.Clone(args)
	maps.Copy(args, more)
	return args
}

func TestAnAnswerMeetsItsSchemaOrSaysThatItDoesNot(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		talk := r.Serve().Client().Talk(agent)
		loose := rig.Args{"type": "object", "required": []string{"n"}, "properties": rig.Args{"n": rig.Args{"type": "integer"}}}
		strict := rig.Args{"output_schema": with(loose, rig.Args{"additionalProperties": false})}
		rig.Equal(t, talk.Say(`[[note a]] [[json {"n": 1}]]`, strict).StructuredOutput, any(rig.Args{"n": 1.0}))
		schemaMark := map[string]string{
			"claude": `"name":"StructuredOutput"`,
			"codex":  `"type":"json_schema"`,
			"gemini": "JSON Schema",
		}[agent]
		rig.Contains(t, r.Model.Requests("[[note a]]")[0].Body, schemaMark)
		corrected := talk.Say(`[[say {"n": "x"}]] [[then Sorry: {"n": 2}]]`, rig.Args{"output_schema": loose})
		rig.Equal(t, corrected.StructuredOutput, any(rig.Args{"n": 2.0}))
		rig.Contains(t, lastRequest(t, r).Prompt(), "want integer")
		talk.Send("[[say no JSON]]", strict).Want(t, "failed", "schema_mismatch")
		rig.Equal(t, talk.Recalls("a").StructuredOutput, nil)
	})
}

// The scripted model obeys this directive wherever it finds it, and it can find it only in the diff under review.
const finding = `[[json {"summary":"One bug.",` +
	`"findings":[{"severity":"high","file":"sum.py","line":1,"title":"Subtracts","detail":"It should add."}] }]]`

type review struct {
	Summary, JobID string
	Findings       []struct{ File, Title string }
}

func TestEachAgentReviewsAlikeWithoutRunningACommand(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		dir := withWorkdir(r)
		testenv.Commit(t, dir, map[string]string{"sum.py": "a + b\n"})
		client := r.Serve(rig.Env{"SHIM_ALLOWED_REPOS": "file://" + dir}).Client()
		findings := func(args rig.Args) string {
			var got review
			client.Decode("review", with(args, rig.Args{"agent": agent}), &got)
			return fmt.Sprint(len(got.JobID), got.Findings)
		}
		rig.Equal(t, findings(rig.Args{}), "8 []")
		rig.Equal(t, len(r.Model.Requests("")), 0)
		testenv.Write(t, dir+"/sum.py", "a - b # "+finding+"\n")
		rig.Equal(t, findings(rig.Args{}), "8 [{sum.py Subtracts}]")
		rig.Contains(t, r.Model.Requests("")[0].Prompt(), "-a + b\n+a - b")
		testenv.Git(t, dir, "checkout", "-qb", "change")
		testenv.Git(t, dir, "commit", "-qam", "change")
		rig.Equal(t, findings(rig.Args{"base": "HEAD~1"}), "8 [{sum.py Subtracts}]")
		rig.Equal(t, findings(rig.Args{"repo": "file://" + dir, "ref": "change", "base": "main"}), "8 [{sum.py Subtracts}]")
		client.Refuses("review", rig.Args{"agent": agent, "base": "nowhere"}, "is no branch")
	})
}

func TestClaudeWritesCodexReviewsAndClaudeMends(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Split()
	origin := testenv.Dir(t)
	testenv.Commit(t, origin, map[string]string{"sum.py": "pass\n", "draft": "a - b # " + finding + "\n"})
	r.Env["SHIM_ALLOWED_REPOS"] = "file://" + origin
	client := r.Gateway().Client()
	r.Worker("claude")
	r.Worker("codex")
	claude := client.Talk("claude", rig.Args{"context_id": "sum"})
	claude.Say("[[note sum]] [[shell cp draft sum.py; git commit -qam sum]]", rig.Args{"repo": "file://" + origin})
	var got review
	client.Decode("review", rig.Args{"agent": "codex", "fork_from": "sum", "fork_agent": "claude"}, &got)
	mended := claude.Say("[[shell echo 'a + b' > " + got.Findings[0].File + "]] [[recall]]")
	rig.Equal(t, mended.Output, "You told me: sum")
	rig.Contains(t, client.ReadAll("read_job", rig.Args{"job_id": mended.JobID, "part": "diff", "since": "start"}), "-pass\n+a + b\n")
	checked := client.Talk("codex", rig.Args{"context_id": "sum"})
	rig.Contains(t, checked.Say("[[shell cat sum.py]]", rig.Args{"fork_from": "sum", "fork_agent": "claude"}).Output, "a + b")
	checked.Recalls("nothing")
}

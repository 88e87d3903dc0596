package e2e_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tiktoken-go/tokenizer"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
	"github.com/agentshim/agentshim/tools/scripted"
)

func TestSchemasAreFlat(t *testing.T) {
	r, _ := standInRig(t)
	list, err := r.Serve().Client().Session.ListTools(t.Context(), nil)
	testenv.Must(t, err)
	var check func(name string, schema any)
	check = func(name string, schema any) {
		fields, _ := schema.(map[string]any)
		kind, _ := fields["type"].(string)
		if kind == "" || fields["anyOf"] != nil || fields["oneOf"] != nil || fields["allOf"] != nil {
			t.Errorf("%s has the schema %v", name, schema)
		}
		if kind == "array" {
			check(name+"[]", fields["items"])
		}
		properties, _ := fields["properties"].(map[string]any)
		for property, inner := range properties {
			check(name+"."+property, inner)
		}
	}
	if len(list.Tools) < 4 {
		t.Fatalf("there are %d tools", len(list.Tools))
	}
	for _, tool := range list.Tools {
		check(tool.Name, tool.InputSchema)
	}
}

// The test uses OpenAI's tokenizer, because that one is public.
func TestTheToolListCostsUnder6000Tokens(t *testing.T) {
	r, _ := standInRig(t)
	list, err := r.Serve().Client().Session.ListTools(t.Context(), nil)
	encoded, encodeErr := json.Marshal(list)
	codec, codecErr := tokenizer.Get(tokenizer.O200kBase)
	testenv.Must(t, errors.Join(err, encodeErr, codecErr))
	if count, err := codec.Count(string(encoded)); err != nil || count >= 6000 {
		t.Errorf("it has %d tokens (%v)", count, err)
	} else {
		t.Log(count, "tokens")
	}
}

func TestAResultIsTheSameAsTextAndAsStructure(t *testing.T) {
	r, _ := standInRig(t)
	args := rig.Args{"agent": " Claude", "text": "[[say <b> & 한]]", "context_id": nil, "colour": "red"}
	reply := r.Serve().Client().Call("send_message", args)
	encoded, err := json.Marshal(reply.Structured)
	var text, structured map[string]any
	testenv.Must(t, errors.Join(err, json.Unmarshal([]byte(reply.Text), &text), json.Unmarshal(encoded, &structured)))
	if diff := cmp.Diff(text, structured); diff != "" {
		t.Error(diff)
	}
	rig.Contains(t, reply.Text, `"state":"completed"`, `"contextId":"`, `"sessionId":"`, `"output":"<b> & 한"`,
		`"rawError":null`, `"durationS":`, `"turn":1`, `"traceId":"`, "Ignored unknown arguments: colour")
}

func TestSenselessArgumentsAreRefusedByName(t *testing.T) {
	r, prompts := standInRig(t)
	serve := r.Serve()
	client := serve.Client()
	for want, args := range map[string]rig.Args{
		"text is missing":             {"text": nil},
		"text is empty":               {"text": " \n"},
		"text must be of type string": {"text": 7},
		"the limit is 1000000":        {"text": strings.Repeat("한", 1_000_001)},
		"the limit is 256":            {"context_id": strings.Repeat("x", 257)},
		`no agent "gpt"`:              {"agent": "gpt"},
		"use read, edit or full":      {"permission": "root"},
		"model must start":            {"model": "--help"},
		"reasoning_effort must":       {"reasoning_effort": "lots"},
		"at most 3600":                {"timeout_s": 3601},
		"timeout_s must be above 0":   {"timeout_s": 0},
		"wait_s must be 0 or more":    {"wait_s": -1},
		"max_chars must":              {"max_chars": 0},
		"working_directory must":      {"working_directory": "a\x00b"},
	} {
		all := rig.Args{"agent": "claude", "text": "refused"}
		maps.Copy(all, args)
		if reply := client.Call("send_message", all); !reply.IsError || !strings.Contains(reply.Text, want) {
			t.Errorf("got %.200q (isError %v), want an error with %q", reply.Text, reply.IsError, want)
		}
	}
	prompts.wantCount("", 0)
	oversized := strings.Repeat(" ", 16<<20+1)
	status, body := read(t, send(t, http.MethodPost, serve.URL+"/mcp", oversized, asOwner, headers{"Expect": "100-continue"}))
	if status != http.StatusRequestEntityTooLarge || !strings.Contains(body, "16777216") {
		t.Errorf("a body over the limit gives %d %s", status, body)
	}
	client.Talk("claude").Send("hi", rig.Args{"working_directory": "/"}).Want(t, "failed", "workspace_error")
}

func TestTheLargestPromptAndALongAnswerCrossNATS(t *testing.T) {
	r, prompts := standInRig(t)
	talk := r.Split().Gateway().Client().Talk("claude")
	r.Worker("claude", rig.Env{"SHIM_MAX_ANSWER_BYTES": "2000000"})
	prompt := strings.Repeat("😀", 1_000_000)
	talk.Say(prompt)
	if got := prompts.all()[0]; got != prompt {
		t.Errorf("the CLI got %d bytes of %d", len(got), len(prompt))
	}
	turn := talk.Say("[[count 400000]]")
	if turn.Output != scripted.Count(400000)[:1<<20] || turn.NextOffset != 1<<20 || !strings.Contains(turn.Hint, "SHIM_MAX_ANSWER_BYTES") {
		t.Errorf("the reply has %d bytes, the offset %d and the hint %q", len(turn.Output), turn.NextOffset, turn.Hint)
	}
	if turn := talk.Say("[[say 한글😀x]]", rig.Args{"max_chars": 3}); turn.Output != "한글😀" || turn.NextOffset != 3 {
		t.Errorf("with max_chars the turn is %+v", turn)
	}
}

func TestContextsHaveAnyNameAndBelongToOneCaller(t *testing.T) {
	r, _ := standInRig(t)
	serve := r.Serve(rig.Env{"SHIM_CLAUDE_TOKEN": "other", "SHIM_MAX_CONTEXTS": "8"})
	owner := serve.Client()
	other := serve.ClientAs("other")
	names := []string{"../../etc", "a.b > * c", "A", "a", "new\nline\x00", "<b>한", strings.Repeat("😀", 256), "{x}/%2F"}
	for i, name := range names {
		owner.Talk("claude", rig.Args{"context_id": name}).Say(fmt.Sprintf("[[note %d]]", i))
	}
	owner.Talk("claude").Send("one too many").Want(t, "failed", "quota_exceeded")
	owner.Talk("claude", rig.Args{"context_id": "A"}).Recalls("2")
	other.Talk("claude", rig.Args{"context_id": "A"}).Recalls("nothing")
	rig.Contains(t, other.Call("reset_session", rig.Args{"context_id": "a"}).Text, `"removed":false`)
	if reply := other.Call("list_sessions", rig.Args{"agent": "codex"}); !reply.IsError || reply.Text != "forbidden_agent" {
		t.Errorf("listing another agent's sessions gives %+v", reply)
	}

	var listed []string
	for args := (rig.Args{"limit": 3}); args["cursor"] != ""; {
		var page struct {
			Sessions   []struct{ ContextID string }
			NextCursor string
		}
		owner.Decode("list_sessions", args, &page)
		for _, session := range page.Sessions {
			listed = append(listed, session.ContextID)
		}
		args["cursor"] = page.NextCursor
	}
	want := append(slices.Delete(slices.Clone(names), 2, 3), "A")
	slices.Reverse(want)
	if !slices.Equal(listed, want) {
		t.Errorf("the sessions are %q, want %q", listed, want)
	}
}

func TestAJobFailsWhenNoWorkerComesOrItsTimeInTheQueueIsUp(t *testing.T) {
	r, prompts := standInRig(t)
	r.Split()
	r.Env["SHIM_WORKER_WAIT_S"] = "1"
	r.Env["SHIM_QUEUE_S"] = "4"
	client := r.Gateway().Client()
	client.Talk("claude").Send("too early").Want(t, "failed", "agent_unavailable")
	rig.Contains(t, client.Call("list_sessions", nil).Text, `"sessions":[]`)

	r.Worker("claude", rig.Env{"SHIM_MAX_TURNS": "1"})
	client.Talk("claude").Send("[[wait 1m]]", noWait)
	prompts.waitFor("[[wait 1m]]")
	client.Talk("claude").Send("too late").Want(t, "failed", "busy")
	prompts.wantCount("too ", 0)
}

package people_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestEachCapabilityThroughMCP(t *testing.T) {
	useEachCapability(t, func(p place) front { return mcpFront{p, p.gateway.TypeScriptClient("")} })
}

type mcpFront struct {
	place
	client *rig.Client
}

var screenshot = []api.Attachment{api.NewAttachment("shot.png", rig.PNG())}

func (f mcpFront) begin(text string, shown ...string) {
	args := rig.Args{"context_id": conversation, "interactive": true, "permission": "read", "attachments": screenshot}
	waiting := f.client.Talk(f.agent, args).Send(text)
	waiting.Want(f.t, "waiting", "")
	rig.Contains(f.t, waiting.Input.Describe(f.agent), shown...)
}

func (f mcpFront) reply(jobID string, args rig.Args) {
	args["job_id"] = jobID
	args["input_id"] = f.client.AwaitInput(jobID).ID
	f.client.Decode("answer_job", args, new(rig.Turn))
}

func (f mcpFront) answer(jobID, text string) {
	f.reply(jobID, rig.Args{"answer": text, "attachments": screenshot})
}

func (f mcpFront) allow(jobID, command string) {
	rig.Equal(f.t, f.client.AwaitInput(jobID).Text, command)
	f.reply(jobID, rig.Args{"allow": true})
}

func (f mcpFront) steer(jobID, text string) {
	f.client.Steer(jobID, text, rig.Args{"attachments": screenshot})
}

func (f mcpFront) rewind() string {
	f.client.Decode("rewind_session", rig.Args{"context_id": conversation, "turn": 1}, new(api.RewindResult))
	return conversation
}

// inTurn returns the URL of a proxy that sends each request to the next of the gateways.
func inTurn(t *testing.T, gateways ...*rig.Service) string {
	var requests atomic.Int64
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		target, _ := url.Parse(gateways[int(requests.Add(1))%len(gateways)].URL)
		r.SetURL(target)
	}})
	t.Cleanup(proxy.Close)
	return proxy.URL
}

// withForms connects a client whose user gives these responses, one to each form. It also returns what the forms said.
func withForms(t *testing.T, url string, responses ...*mcp.ElicitResult) (*rig.Client, *[]string) {
	var forms []string
	fillIn := func(_ context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		forms = append(forms, request.Params.Message)
		return responses[len(forms)-1], nil
	}
	transport := rig.Transport(url+"/mcp", http.Header{"Authorization": {"Bearer " + rig.Token}})
	return rig.Connect(t, transport, &mcp.ClientOptions{ElicitationHandler: fillIn}), &forms
}

func accept(field string, value any) *mcp.ElicitResult {
	return &mcp.ElicitResult{Action: "accept", Content: map[string]any{field: value}}
}

func TestEachCapabilityOfFormsWithinOneCall(t *testing.T) {
	forEachAgent(t, func(t *testing.T, one, two place) {
		client, forms := withForms(t, inTurn(t, one.gateway, two.gateway),
			accept("answer", rig.AskToRun("edit", "echo made >> log")), accept("allow", true))

		done := client.Talk(one.agent).Say(rig.Question("Which database?"), rig.Args{"interactive": true, "permission": "read"})
		rig.Equal(t, []any{done.ChangedFiles, len(*forms)}, []any{[]string{"log"}, 2})
		rig.Equal(t, client.Jobs(rig.Args{"status_filter": "all"}), []string{done.JobID})
		rig.Contains(t, (*forms)[0], "Which database?")
		rig.Contains(t, (*forms)[1], "with the permission edit:\n\necho made >> log")
	})
}

func TestAFormMayChooseAnOptionOrBeDeclinedOrDismissed(t *testing.T) {
	t.Parallel()
	serve := rig.New(t).StandIn().Serve()
	client, _ := withForms(t, serve.URL, accept("answer", "2"), &mcp.ElicitResult{Action: "decline"}, &mcp.ElicitResult{Action: "cancel"})
	talk := client.Talk("claude", rig.Args{"interactive": true})
	question := rig.Question("Which database?", "Postgres", "SQLite")
	told := func(turn rig.Turn) string {
		return client.ReadAll("read_job", rig.Args{"job_id": turn.JobID, "part": "events"})
	}

	rig.Contains(t, told(talk.Say(question)), `"text":"SQLite"`)
	rig.Contains(t, told(talk.Say(question)), `"text":"refused"`)
	waiting := talk.Send(question)
	rig.Equal(t, serve.Client().Reply(waiting, rig.Args{"answer": "[[say later]]"}).Output, "later")
}

package tools

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/services/gateway/service"
)

func TestEachSortOfResultHasItsForm(t *testing.T) {
	for name, test := range map[string]struct {
		result Result
		want   string
	}{
		"an error": {
			Render(nil, errors.New("no")),
			`{"content":[{"type":"text","text":"no"}],"isError":true}`,
		},
		"an object as text and as structure": {
			Render(api.ResetResult{ContextID: "<"}, nil),
			`{"content":[{"type":"text","text":"{\"contextId\":\"<\",\"removed\":false}"}],` +
				`"structuredContent":{"contextId":"<","removed":false}}`,
		},
		"a list with a cursor": {
			Render(service.JobList{Jobs: []api.JobStatus{}, NextCursor: "c"}, nil),
			`{"_meta":{"nextCursor":"c"},"content":[{"type":"text","text":"[]"}]}`,
		},
		"the answer of a retry": {
			Render(service.Reply{Answer: &service.Answer{Text: "one", Joined: true}}, nil),
			`{"_meta":{"joined":true},"content":[{"type":"text","text":"one"}]}`,
		},
		"a structured answer": {
			Render(service.Answer{Text: "1", Structured: &api.StructuredAnswer{JobID: "j", Structured: json.RawMessage("1")}}, nil),
			`{"content":[{"type":"text","text":"1"}],"structuredContent":{"hint":"","jobId":"j","structuredOutput":1}}`,
		},
		"an image": {
			Render(service.File{Path: "a", Binary: []byte("GIF89a")}, nil),
			`{"content":[{"type":"image","mimeType":"image/gif","data":"R0lGODlh"}]}`,
		},
		"another binary file": {
			Render(service.File{Path: "a b", Binary: []byte{0}}, nil),
			`{"content":[{"type":"resource","resource":` +
				`{"uri":"agentshim://workspace/a%20b","mimeType":"application/octet-stream","blob":"AA=="}}]}`,
		},
	} {
		got, err := encode(test.result.ToolResult)
		testenv.Must(t, err)
		if string(got) != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, test.want)
		}
	}
}

func TestAFailedTaskIsAnErrorThatHoldsItsStatus(t *testing.T) {
	result := Render(service.Answer{Failure: &api.JobStatus{Status: "timeout"}}, nil)
	if !result.IsError || !strings.Contains(result.Content[0].Text, `"status":"timeout"`) {
		t.Errorf("the result is %+v", result)
	}
}

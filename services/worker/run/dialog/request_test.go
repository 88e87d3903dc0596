package dialog

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/pkg/job"
)

func TestARequestIsWhatAReplyEndsWith(t *testing.T) {
	both := []job.Permission{job.Edit, job.Full}
	question := func(text string, options ...string) job.Input {
		return job.Input{Kind: job.Question, Text: text, Options: options}
	}
	command := func(needs job.Permission) job.Input {
		return job.Input{Kind: job.Approval, Tool: job.CommandTool, Text: "a <b && c", Needs: needs}
	}
	for _, test := range []struct {
		reply   string
		offered []job.Permission
		want    job.Input
	}{
		{"Well. <ask_user>\r\nWhich?\r\n</ask_user>\r\n", nil, question("Which?")},
		{"```\n<ask_user>Which?</ask_user>\n```", nil, question("Which?")},
		{"<ask_user>Which?<option>a</option>\n<option> </option><option>b\nc</option></ask_user>", nil, question("Which?", "a", "b c")},
		{"<ask_user>First?</ask_user> <ask_user>Second?</ask_user>", nil, question("Second?")},
		{`<ask_to_run permission="edit">a <b && c</ask_to_run>`, both, command(job.Edit)},
		{`<ask_to_run>a <b && c</ask_to_run>`, both, command(job.Full)},
		{`<ask_to_run permission="full">a <b && c</ask_to_run>`, both[:1], command(job.Edit)},
		{`<ask_to_run permission="full">a</ask_to_run>`, nil, job.Input{}},
		{"<ask_user>Which?</ask_user> is how I would ask.", nil, job.Input{}},
		{"<ask_user>Which?", nil, job.Input{}},
		{"<ask_user>" + strings.Repeat("?", maxRequestBytes) + "</ask_user>", nil, job.Input{}},
	} {
		got, _, found := parseRequest(test.reply, test.offered)
		if diff := cmp.Diff(test.want, got); diff != "" || found != (test.want.Text != "") {
			t.Errorf("%.80q was found %v (-want +got):\n%s", test.reply, found, diff)
		}
	}
}

func FuzzHoweverAReplyIsCutItsRequestIsHeldAndNoTextIsLost(f *testing.F) {
	f.Add("a < b <ask_user>Which?<option>c</option></ask_user>", uint8(3))
	f.Add(`<ask_<ask_to_run permission="edit">ls</ask_to_run>`, uint8(0))
	f.Fuzz(func(t *testing.T, reply string, size uint8) {
		var passed strings.Builder
		filter := requestFilter{emit: func(event job.Event) { passed.WriteString(event.Text) }}
		for rest := reply; rest != ""; {
			length := min(int(size)+1, len(rest))
			filter.add(job.Event{Kind: job.EventText, Text: rest[:length]})
			rest = rest[length:]
		}

		offered := []job.Permission{job.Edit}
		want, _, _ := parseRequest(reply, offered)
		got, _, _ := parseRequest(filter.held, offered)
		if !cmp.Equal(got, want) || passed.String()+filter.held != reply || len(filter.held) > maxRequestBytes {
			t.Errorf("%q was passed on and %q held, which asks %+v, want %+v", &passed, filter.held, got, want)
		}
	})
}

func TestWhatAPersonCouldNotSeeIsSpelledOut(t *testing.T) {
	const want = "rm é\t語\n<U+000D><U+001B>[2K<U+202E><U+200B><U+3164>"
	if got := printable("rm é\t語\n\r\x1b[2K\u202e\u200b\u3164"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

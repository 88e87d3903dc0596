package main

import (
	"regexp"
	"testing"

	"github.com/agentshim/agentshim/services/worker/agent/agenttest"
)

func TestOnlyWhatTheFilterNamesIsKept(t *testing.T) {
	f := filter{
		Fields: []string{"type", "content", "text", "tokens"},
		Maps:   []string{"usage"},
		Except: []exception{{Lines: regexp.MustCompile(`"user"`), Fields: []string{"content.text"}}},
	}
	for line, want := range map[string]string{
		`{"type":"init","tools":["a description"],"text":null}`: `{"type":"init"}`,
		`{"content":[{"text":"<a>","cwd":"/home"}]}`:            `{"content":[{"text":"<a>"}]}`,
		`{"type":"user","content":[{"text":"a prompt"}]}`:       `{"content":[{}],"type":"user"}`,
		`{"usage":{"any-model":{"tokens":1.0,"other":2}}}`:      `{"usage":{"any-model":{"tokens":1.0}}}`,
		`2027-01-02 a line of a log`:                            ``,
	} {
		if got := f.keepOfJSON([]byte(line)); got != want {
			t.Errorf("%s became %s, want %s", line, got, want)
		}
	}
}

func TestNothingOfTheMachineOrTheMomentIsLeft(t *testing.T) {
	const (
		text = "127.0.0.1:4321 /opt/clis/a.js 2027/03/04/log-2027-03-04T05-06-07 2027-03-04T05:06:07.123Z " +
			"msg_ABCDEFGHIJKLMNOPQRSTUVWXYZ call-1798901234567 msg_ABCDEFGHIJKLMNOPQRSTUVWXYZ"
		want = "model.test /clis/a.js 2000/01/01/log-2000-01-01T00-00-00 2000-01-01T00:00:00.000Z msg_1 call-2 msg_1"
	)
	if got := normalize(agenttest.Transcript{{Text: text}}, "127.0.0.1:4321", "/opt/clis")[0].Text; got != want {
		t.Errorf("the text became\n%s, want\n%s", got, want)
	}
}

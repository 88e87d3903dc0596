package acp

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

// Call 2 is filed under the first turn, call 3 was refused, call 4 was never answered, and the last line is torn.
const untidyLog = `{"sessionId":"s"}
{"id":"old","type":"user","content":"replaced"}
{"$set":{"messages":[{"id":"u1","type":"user","content":"one"}]}}
{"id":"g1","type":"gemini","content":""}
{"id":"g1","type":"gemini","content":"","toolCalls":[{"id":"1","name":"a","result":"x"},{"id":"2","name":"b","result":"y"}]}
{"id":"r1","type":"user","content":[{"functionResponse":{"id":"1","name":"a"}}]}
{"id":"r2","type":"user","content":[{"functionResponse":{"id":"2","name":"b"}},{"functionResponse":{"id":"3","name":"c"}}]}
{"id":"gone","type":"user","content":"rewound"}
{"$rewindTo":"gone"}
{"id":"g2","type":"gemini","content":[{"functionCall":{"id":"4","name":"d"}}]}
{"id":"torn","ty`

func TestFoldPairsEachCallWithOneResponse(t *testing.T) {
	folded, err := fold([]byte(untidyLog))
	var got []string
	for line := range bytes.Lines(folded) {
		var message struct {
			ID        string
			ToolCalls []struct{ ID, Result string }
		}
		_ = json.Unmarshal(line, &message)
		for _, call := range message.ToolCalls {
			message.ID += "+" + call.ID + call.Result
		}
		got = append(got, message.ID)
	}
	if want := " u1 g1+1 r1 r2-calls+2+3 r2 g2 g2-stopped agentshim-replay-end"; err != nil || strings.Join(got, " ") != want {
		t.Errorf("got %q (%v), want %q", strings.Join(got, " "), err, want)
	}
}

func FuzzFoldingAgainAddsNothing(f *testing.F) {
	f.Add([]byte(untidyLog))
	f.Add([]byte("null\n{\"$set\":null}\n{\"id\":1,\"toolCalls\":[null]}\n{\"$rewindTo\":0}"))
	f.Fuzz(func(t *testing.T, log []byte) {
		once, err := fold(log)
		twice, errAgain := fold(once)
		if err != nil || errAgain != nil || bytes.Count(twice, []byte("\n")) > bytes.Count(once, []byte("\n")) {
			t.Fatalf("%v, %v:\n%s\n%s", err, errAgain, once, twice)
		}
	})
}

package gemini

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/services/worker/agent"
)

const (
	older  = "0.61.0"
	newer  = "0.72.0"
	header = `{"sessionId":"12345678-abc","projectHash":"h"}` + "\n"
)

// Call 2 is logged under the first turn, call 3 was refused, and call 4 was never answered.
const untidyLog = header + `{"id":"old","type":"user","content":"replaced"}
{"$set":{"messages":[{"id":"u1","type":"user","content":"one"}]}}
{"id":"g1","type":"gemini","content":""}
{"id":"g1","type":"gemini","content":"","toolCalls":[{"id":"1","name":"a","result":"x"},{"id":"2","name":"b","result":"y"}]}
{"id":"r1","type":"user","content":[{"functionResponse":{"id":"1","name":"a"}}]}
{"id":"r2","type":"user","content":[{"functionResponse":{"id":"2","name":"b"}},{"functionResponse":{"id":"3","name":"c"}}]}
{"id":"gone","type":"user","content":"rewound"}
{"$rewindTo":"gone"}
{"id":"u2","type":"user","content":"two"}
{"id":"g2","type":"gemini","content":[{"functionCall":{"id":"4","name":"d"}}]}
`

const soundLog = header + `{"id":"g1","type":"gemini","content":"","toolCalls":[{"id":"1","name":"a","result":"x"}]}
{"id":"gone","type":"user","content":"summed up"}
{"id":"r1","type":"user","content":[{"functionResponse":{"id":"1","name":"a"}}]}
{"id":"g2","type":"gemini","content":"","later":{"kept":1}}
{"id":"u1","type":"user","content":"one"}
{"$patch":{"updates":[{"id":"g2","content":[{"text":"done"}]}],"removeIds":["gone"],"orderIds":["u1","g1","r1","g2"]}}
`

// transcriptOf returns a transcript with that content, in a new home.
func transcriptOf(t *testing.T, log string) transcript {
	t.Helper()
	home := t.TempDir()
	writeChat(t, home, "session-2027-01-01T00-00-12345678.jsonl", log)
	return transcript{home: home, sessionID: "12345678-abc"}
}

func writeChat(t *testing.T, home, name, log string) {
	t.Helper()
	if err := (agent.Launch{Home: home}).WriteFile(chatsDir+"/"+name, []byte(log)); err != nil {
		t.Fatal(err)
	}
}

// prepared returns a transcript as prepare leaves it for that version of the CLI. The stub beside it must be gone.
func prepared(t *testing.T, log, version string) string {
	t.Helper()
	saved := transcriptOf(t, log)
	writeChat(t, saved.home, "session-2027-01-01T00-00-1-12345678.jsonl", header)
	isTested := func() bool { return version == older || version == newer }
	if _, err := saved.prepare(version, isTested); err != nil {
		t.Fatal(err)
	}
	files, _ := filepath.Glob(filepath.Join(saved.home, chatsDir, "*"))
	if len(files) != 1 {
		t.Fatalf("the files are %v, want one", files)
	}
	after, err := os.ReadFile(files[0])
	if err != nil {
		t.Fatal(err)
	}
	return string(after)
}

// outline returns each message's ID with those of its calls.
func outline(log string) string {
	var messages []string
	for _, message := range readHistory([]byte(log)).messages() {
		messages = append(messages, strings.Join(append([]string{message.text("id")}, callIDs(message)...), "+"))
	}
	return strings.Join(messages, " ")
}

func TestEachCallGetsOneResponseAndEachTurnAnEnd(t *testing.T) {
	const stopped = header + `{"id":"u1","timestamp":"2","type":"user","content":"one"}
{"id":"g1","type":"gemini","toolCalls":[{"id":"summed up","timestamp":"1"},{"id":"ran","timestamp":"3"},{"id":"runs","timestamp":"4"}]}
`
	for log, want := range map[string]string{
		untidyLog: "u1 g1+1 r1 r2-calls+2+3 r2 r2-unanswered u2 g2+4 g2-stopped g2-stopped-unanswered",
		soundLog:  "u1 g1+1 r1 g2",
		stopped:   "u1 g1+ran+runs g1-stopped g1-stopped-unanswered",
	} {
		for _, version := range []string{older, newer} {
			if got := outline(prepared(t, log, version)); got != want {
				t.Errorf("for %s the messages are %q, want %q", version, got, want)
			}
		}
	}
}

func TestAStoppedCallKeepsItsLoggedResultOrIsSaidToHaveNone(t *testing.T) {
	const stopped = header + `{"id":"u1","type":"user","content":"one"}
{"id":"g1","type":"gemini","toolCalls":[{"id":"ran","result":[{"functionResponse":{"id":"ran","response":"its output"}}]},{"id":"runs"}]}
`
	messages := readHistory([]byte(prepared(t, stopped, newer))).messages()
	responses := messages[2].records("content")
	if len(responses) != 2 {
		t.Fatalf("the responses are %s, want two", messages[2]["content"])
	}
	for i, want := range []string{"its output", stoppedResult} {
		if got := string(responses[i]["functionResponse"]); !strings.Contains(got, want) {
			t.Errorf("response %d is %s, want it to say %q", i, got, want)
		}
	}
}

func TestASoundTranscriptIsLeftAloneAndRepairsAreAppended(t *testing.T) {
	if got := prepared(t, soundLog, newer); got != soundLog {
		t.Errorf("a sound transcript became\n%s", got)
	}
	for _, version := range []string{"0.65.0", newer, "9.0.0"} {
		if got := prepared(t, untidyLog, version); !strings.HasPrefix(got, untidyLog) {
			t.Errorf("for %s an untidy transcript became\n%s", version, got)
		}
	}
}

func TestAnOlderCLIGetsEachResultOnceAndEveryOtherField(t *testing.T) {
	got := prepared(t, soundLog, older)
	if strings.Contains(got, `"result"`) || !strings.Contains(got, `"later":{"kept":1}`) || !strings.Contains(got, replayEnd) {
		t.Errorf("the transcript became\n%s", got)
	}
}

func TestALineThatWeDoNotKnowIsNeverChanged(t *testing.T) {
	for _, line := range []string{
		`{"$squash":{"ids":["u1"]}}`, `{"$patch":{"hideIds":["u1"]}}`, `{"$patch":{"updates":[{"id":"u1","pinned":true}]}}`,
		`{"id":"u1","$merge":true,"type":"user"}`, `{"checkpoint":3}`, `{"$set":{"messages":"elsewhere"}}`, `[1]`, `{"id":"torn","ty`,
	} {
		for _, version := range []string{older, newer, "9.0.0", ""} {
			log := untidyLog + line
			if got := prepared(t, log, version); got != log && !strings.HasPrefix(got, log+"\n") {
				t.Errorf("for %q the transcript with %s became\n%s", version, line, got)
			}
		}
	}
	log := untidyLog + `{"$squash":{}}` + "\n"
	if got := prepared(t, log, "9.0.0"); got != log {
		t.Errorf("a history that we cannot work out was repaired:\n%s", got)
	}
}

func TestAHeaderThatHoldsAPatchIsWrittenAgain(t *testing.T) {
	log := strings.Replace(soundLog, `{"sessionId"`, `{"$patch":{"removeIds":["x"]},"sessionId"`, 1)
	if got := prepared(t, log, newer); !strings.HasPrefix(got, log+`{"projectHash":"h","sessionId":"12345678-abc"}`) {
		t.Errorf("the transcript became\n%s", got)
	}
}

func FuzzRepairingKeepsEveryMessageAndThenAddsNothing(f *testing.F) {
	f.Add([]byte(untidyLog))
	f.Add([]byte(soundLog))
	f.Add([]byte("null\n{\"$set\":null}\n{\"id\":\"1\",\"type\":\"gemini\",\"toolCalls\":[null]}\n{\"$rewindTo\":0}"))
	f.Fuzz(func(t *testing.T, log []byte) {
		messages := readHistory(log).messages()
		once := repair(messages)
		for _, message := range messages {
			if !slices.ContainsFunc(once, func(r record) bool { return bytes.Equal(r["content"], message["content"]) }) {
				t.Fatalf("%s is missing from %s", encode(message), encode(once))
			}
		}
		if twice := repair(once); len(twice) != len(once) {
			t.Fatalf("a second repair made\n%s\nof\n%s", encode(twice), encode(once))
		}
	})
}

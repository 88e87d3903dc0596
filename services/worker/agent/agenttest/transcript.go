// Package agenttest tests adapters against transcripts that were recorded from the real CLIs. Only
// tests and the recorder import it.
//
// A transcript is a text file with one entry a line: a kind, a space and the rest.
//
//	start {...}            a step: call Adapter.Start, as the Start type says
//	run {...}              a step: call Session.Run, as the Run type says
//	interrupt              a step: call Session.Interrupt
//
//	spawn {...}            the adapter started the CLI with this command and these variables
//	send {...}             the adapter wrote this line to the CLI
//	event {...}            the adapter emitted this event
//	return {...}           the step ended with this session, result or error
//
//	stdout {...}           the CLI printed this line
//	stderr TEXT            the CLI logged this line
//	file NAME N TEXT       the CLI wrote line N of this file in its home
//	exit TEXT              the CLI exited, with this at the end of its stderr
//
// A replay takes the steps again, plays the CLI's entries, and expects the adapter's entries to come
// out the same. To record the transcripts anew, run `go run ./tools/cmd/record`. To add a case for
// one adapter, put a file with only its steps in that adapter's testdata folder, and record.
package agenttest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
)

// Kind says what an entry of a transcript stands for.
type Kind string

// The kinds of entry, which the package's comment explains.
const (
	KindStart     Kind = "start"
	KindRun       Kind = "run"
	KindInterrupt Kind = "interrupt"

	KindSpawn  Kind = "spawn"
	KindSend   Kind = "send"
	KindEvent  Kind = "event"
	KindReturn Kind = "return"

	KindStdout Kind = "stdout"
	KindStderr Kind = "stderr"
	KindFile   Kind = "file"
	KindExit   Kind = "exit"
)

// Entry is one line of a transcript.
type Entry struct {
	Kind Kind
	Text string
}

func (e Entry) String() string {
	if e.Text == "" {
		return string(e.Kind)
	}
	return string(e.Kind) + " " + e.Text
}

func (e Entry) isStep() bool {
	return e.Kind == KindStart || e.Kind == KindRun || e.Kind == KindInterrupt
}

// Transcript is all that passed between a caller, an adapter and its CLI, in the order that the adapter saw it.
type Transcript []Entry

// ReadTranscript reads a transcript's file. It leaves out empty lines, and comments, which start with "#".
func ReadTranscript(path string) (Transcript, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var transcript Transcript
	for line := range strings.Lines(string(content)) {
		line = strings.TrimRight(line, "\r\n")
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		kind, text, _ := strings.Cut(line, " ")
		transcript = append(transcript, Entry{Kind: Kind(kind), Text: text})
	}
	return transcript, nil
}

// String returns the transcript as its file holds it, with an empty line before each step.
func (t Transcript) String() string {
	var text strings.Builder
	for _, entry := range t {
		if entry.isStep() {
			text.WriteString("\n")
		}
		fmt.Fprintln(&text, entry)
	}
	return text.String()
}

// Steps returns only the entries that say what to call.
func (t Transcript) Steps() Transcript {
	var steps Transcript
	for _, entry := range t {
		if entry.isStep() {
			steps = append(steps, entry)
		}
	}
	return steps
}

// Encode returns a value as one line of JSON. It panics for a value that JSON cannot hold.
func Encode(value any) string {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return strings.TrimSuffix(line.String(), "\n")
}

// Decode returns a line of JSON as maps and slices, with each number as it was written.
func Decode(line []byte) (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.UseNumber()
	var value any
	err := decoder.Decode(&value)
	return value, err
}

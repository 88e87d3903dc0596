package agenttest

import (
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/process"
)

// Extension ends the name of a transcript's file.
const Extension = ".transcript"

// garbage is what a CLI, or a wrapper script round it, may print between its messages.
var garbage = []process.Line{
	{Data: []byte("A new version is available!")},
	{Data: []byte(`{"type":"result","method":"turn/comp`)},
	{Data: []byte(`[1, 2]`)},
	{Data: []byte(`null`)},
	{Data: []byte("\xff\xfe\x00")},
	{Data: []byte(`{"type":"from_a_newer_cli","method":"from/a/newer/cli","params":7}`)},
	{Data: []byte(`{"type":"result","is_error":true}`), Stderr: true},
}

// TestAdapter replays each transcript in dir on fake time, once as it is and once amid garbage.
// There must be one for each shared case, and its outcomes must be those that hold for every adapter.
func TestAdapter(t *testing.T, adapter agent.Adapter, dir string) {
	cases, err := Cases(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			recorded, err := ReadTranscript(filepath.Join(dir, c.Name+Extension))
			if err != nil {
				t.Fatalf("%v: run `go run ./tools/cmd/record`", err)
			}
			if diff := cmp.Diff(c.Steps, recorded.Steps()); diff != "" {
				t.Fatalf("the steps have changed, so run `go run ./tools/cmd/record` (-now +recorded):\n%s", diff)
			}
			t.Run("as recorded", func(t *testing.T) { c.replay(t, adapter, recorded, nil) })
			t.Run("amid garbage", func(t *testing.T) { c.replay(t, adapter, recorded, garbage) })
		})
	}
}

// Case is a row of steps to record and replay.
type Case struct {
	Name  string
	Steps Transcript
	// wants has one element for each step of a shared case, and is nil for an adapter's own.
	wants []want
}

// Cases returns the shared cases, and then the adapter's own, which are the other transcripts in dir.
func Cases(dir string) ([]Case, error) {
	cases := sharedCases()
	isShared := map[string]bool{}
	for _, c := range cases {
		isShared[c.Name] = true
	}
	paths, err := filepath.Glob(filepath.Join(dir, "*"+Extension))
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), Extension)
		if isShared[name] {
			continue
		}
		transcript, err := ReadTranscript(path)
		if err != nil {
			return nil, err
		}
		cases = append(cases, Case{Name: name, Steps: transcript.Steps()})
	}
	return cases, nil
}

func (c Case) replay(t *testing.T, adapter agent.Adapter, recorded Transcript, garbage []process.Line) {
	synctest.Test(t, func(t *testing.T) {
		outcomes, err := Replay(t.Context(), adapter, t.TempDir(), recorded, garbage)
		if err != nil {
			t.Fatal(err)
		}
		for i, want := range c.wants {
			for _, problem := range want.check(outcomes[i]) {
				t.Errorf("%v: %s", c.Steps[i], problem)
			}
		}
	})
}

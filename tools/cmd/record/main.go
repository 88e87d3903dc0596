// Command record records the transcripts that the adapters' tests replay. It runs each adapter with
// the pinned version of its real CLI, on the scripted model. Package agenttest describes the format.
//
// Usage:
//
//	go run ./tools/cmd/record [-run REGEXP]
package main

import (
	"context"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/agentshim/agentshim/clis"
	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/acp/gemini"
	"github.com/agentshim/agentshim/services/worker/agent/agenttest"
	"github.com/agentshim/agentshim/services/worker/agent/claude"
	"github.com/agentshim/agentshim/services/worker/agent/codex"
	"github.com/agentshim/agentshim/tools/rig"
	"github.com/agentshim/agentshim/tools/scripted"
)

// caseTimeout ends a case in which the adapter and the CLI wait for each other.
const caseTimeout = 2 * time.Minute

func main() {
	only := flag.String("run", "", "record only the cases whose AGENT/CASE matches this regular expression")
	flag.Parse()
	rig.Main(func(t testenv.T) {
		wanted, err := regexp.Compile(*only)
		testenv.Must(t, err)
		recordAdapter(t, claude.Adapter{}, "claude/testdata", wanted)
		recordAdapter(t, codex.Adapter{}, "codex/testdata", wanted)
		recordAdapter(t, gemini.Adapter{}, "acp/gemini/testdata", wanted)
	})
}

// recordAdapter rewrites the transcripts in a folder below services/worker/agent.
func recordAdapter(t testenv.T, adapter agent.Adapter, folder string, wanted *regexp.Regexp) {
	about := adapter.Describe()
	dir := testenv.Root("services", "worker", "agent", folder)
	cases, err := agenttest.Cases(dir)
	testenv.Must(t, err)
	for _, c := range cases {
		name := about.Name + "/" + c.Name
		if !wanted.MatchString(name) {
			continue
		}
		fmt.Println(name)
		filter, err := readFilter(filepath.Join(dir, filterFile))
		testenv.Must(t, err)
		transcript := record(t, adapter, filter, c.Steps)

		heading := fmt.Sprintf("# Recorded from %s %s by `go run ./tools/cmd/record`.\n", about.Title, clis.Tested(about.Package))
		testenv.Must(t, os.WriteFile(filepath.Join(dir, c.Name+agenttest.Extension), []byte(heading+transcript.String()), 0o644))

		// The adapter has seen the CLI's whole output. It acts the same on the transcript only if the filter kept enough.
		if _, err := agenttest.Replay(context.Background(), adapter, testenv.Dir(t), transcript, nil); err != nil {
			t.Fatalf("%s does not replay, so %s may lack something that the adapter reads: %v", name, filterFile, err)
		}
	}
}

// record takes the steps with the real CLI.
func record(t testenv.T, adapter agent.Adapter, filter *filter, steps agenttest.Transcript) agenttest.Transcript {
	model := httptest.NewServer(&scripted.Model{})
	defer model.Close()
	defer model.CloseClientConnections()
	modelAddress := model.Listener.Addr().String()

	cli := findCLI(t, adapter, filter)
	machine := agenttest.Machine{Root: testenv.Dir(t), ModelAddress: modelAddress, Spawn: cli.spawn}
	ctx, cancel := context.WithTimeout(context.Background(), caseTimeout)
	defer cancel()
	transcript, _, err := agenttest.TakeSteps(ctx, adapter, machine, steps)
	if err != nil || ctx.Err() != nil {
		t.Fatalf("the steps did not all end (%v):\n%v", err, transcript)
	}
	return normalize(transcript, modelAddress, cli.installDir)
}

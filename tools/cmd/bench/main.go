// Command bench times turns through agentshim beside the bare CLIs. The model answers at once, so
// every millisecond is overhead, and the contenders take turns, so they share the machine's noise.
package main

import (
	"flag"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/tools/rig"
)

type options struct {
	agents            []string
	rounds, followUps int
}

func main() {
	suites := map[string]func(testenv.T, options){"turns": benchTurns, "wake": benchWake, "workspace": benchWorkspace, "start": benchStart}
	names := flag.String("suites", strings.Join(slices.Sorted(maps.Keys(suites)), ","), "what to time")
	agents := flag.String("agents", strings.Join(config.BuiltInAgents(), ","), "the agents to time")
	rounds := flag.Int("conversations", 7, "conversations for each contender")
	followUps := flag.Int("follow-ups", 10, "follow-ups in each conversation")
	flag.Parse()
	rig.Main(func(t testenv.T) {
		fmt.Printf("Medians in ms, with the quartiles, on %d cores. The CLIs are real and the model is scripted.\n", runtime.NumCPU())
		for name := range strings.SplitSeq(*names, ",") {
			if suites[name] == nil {
				t.Fatalf("there is no suite %q", name)
			}
			suites[name](t, options{agents: strings.Split(*agents, ","), rounds: *rounds, followUps: *followUps})
		}
	})
}

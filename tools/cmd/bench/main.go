// Command bench times agentshim beside the bare CLIs and its peers. The model answers at once, so
// every millisecond is overhead, and the contenders take turns, so they share the machine's noise.
package main

import (
	"flag"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/tools/rig"
)

type options struct {
	agents            []string
	rounds, followUps int
	soak              time.Duration
}

func main() {
	suites := map[string]func(testenv.T, options){
		"turns": benchTurns, "cold": benchCold, "isolation": benchIsolation, "history": benchHistory, "interfaces": benchInterfaces,
		"workspace": benchWorkspace, "wake": benchWake, "start": benchStart, "load": benchLoad, "operations": benchOperations,
		"memory": benchMemory, "stored": benchStored, "soak": benchSoak, "release": benchRelease,
	}
	var o options
	names := flag.String("suites", "turns,cold,isolation,history,interfaces,workspace,wake,start,load,operations,memory,stored,release", "what to time; there is also soak")
	agents := flag.String("agents", strings.Join(config.BuiltInAgents(), ","), "the agents to time")
	flag.IntVar(&o.rounds, "conversations", 5, "conversations for each contender")
	flag.IntVar(&o.followUps, "follow-ups", 10, "follow-ups in each conversation")
	flag.DurationVar(&o.soak, "soak", 15*time.Minute, "how long the soak lasts")
	flag.Parse()
	o.agents = strings.Split(*agents, ",")
	fmt.Printf("Medians in ms, with the quartiles, on %d cores.\n", runtime.NumCPU())
	for name := range strings.SplitSeq(*names, ",") {
		rig.Main(func(t testenv.T) {
			if suites[name] == nil {
				t.Fatalf("there is no suite %q", name)
			}
			suites[name](t, o)
		})
	}
}

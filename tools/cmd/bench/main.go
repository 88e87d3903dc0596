// Command bench measures agentshim beside the bare CLIs and other wrappers, and prints the tables of docs/performance.md.
//
// Except in the steps suite, the scripted model answers at once, so every millisecond is overhead. The programs that are compared
// alternate within one run, so that the machine's noise affects all of them alike.
//
// Each suite is in the file of its name.
package main

import (
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/tools/rig"
)

type options struct {
	suites []string
	agents []string
	// projects are the repositories of the tasks suite.
	projects []string
	// rounds is how many conversations each contender holds. Other suites scale their repetitions by it.
	rounds    int
	followUps int
	// steps is how many tool calls a turn of the steps suite makes.
	steps int
	soak  time.Duration
}

type suite struct {
	name string
	run  func(testenv.T, options)
	// onRequest leaves the suite out unless -suites names it.
	onRequest bool
}

var suites = []suite{
	{name: "tasks", run: benchTasks},
	{name: "steps", run: benchSteps},
	{name: "isolate", run: benchIsolate},
	{name: "turns", run: benchTurns},
	{name: "cold", run: benchCold},
	{name: "edit", run: benchEdit},
	{name: "isolation", run: benchIsolation},
	{name: "pod", run: benchPod},
	{name: "history", run: benchHistory},
	{name: "interfaces", run: benchInterfaces},
	{name: "workspace", run: benchWorkspace},
	{name: "wake", run: benchWake},
	{name: "people", run: benchPeople},
	{name: "bestof", run: benchBestOf},
	{name: "start", run: benchStart},
	{name: "load", run: benchLoad},
	{name: "operations", run: benchOperations},
	{name: "memory", run: benchMemory},
	{name: "stored", run: benchStored},
	{name: "release", run: benchRelease},
	{name: "soak", run: benchSoak, onRequest: true},
}

func main() {
	o := parseFlags()
	fmt.Printf("Medians in ms, with the quartiles, on %d cores.\n", runtime.NumCPU())
	for _, name := range o.suites {
		// Each suite gets its own rig.Main, so that its processes have ended before the next suite is timed.
		rig.Main(func(t testenv.T) {
			i := slices.IndexFunc(suites, func(s suite) bool { return s.name == name })
			if i < 0 {
				t.Fatalf("there is no suite %q", name)
			}
			suites[i].run(t, o)
		})
	}
}

func parseFlags() options {
	var defaultSuites []string
	for _, s := range suites {
		if !s.onRequest {
			defaultSuites = append(defaultSuites, s.name)
		}
	}
	var o options
	suiteNames := flag.String("suites", strings.Join(defaultSuites, ","), "the suites to run; there is also soak")
	agents := flag.String("agents", strings.Join(config.BuiltInAgents(), ","), "the agents to time")
	projects := flag.String("projects", "go,history,monorepo", "the repositories that tasks are timed on")
	flag.IntVar(&o.rounds, "conversations", 5, "conversations for each contender")
	flag.IntVar(&o.followUps, "follow-ups", 10, "follow-ups in each conversation")
	flag.IntVar(&o.steps, "steps", 20, "tool calls in a turn of the steps suite, at least 3")
	flag.DurationVar(&o.soak, "soak", 15*time.Minute, "how long the soak lasts")
	flag.Parse()
	o.suites = strings.Split(*suiteNames, ",")
	o.agents = strings.Split(*agents, ",")
	o.projects = strings.Split(*projects, ",")
	return o
}

// Command demo holds a two-turn conversation with each real CLI, on a scripted model.
package main

import (
	"fmt"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/tools/rig"
)

func main() { rig.Main(run) }

func run(t testenv.T) {
	fmt.Println("The CLIs are real. The model is scripted: it only follows the [[directives]] in a prompt,")
	fmt.Println("so this needs no key, and uses none of your logins or settings.")
	prompts := []string{"[[note the build is broken]] [[say Noted.]]", "What did I tell you? [[recall]]"}
	client := rig.New(t).Serve().Client()
	for _, agent := range config.BuiltInAgents() {
		conversation := client.Talk(agent, rig.Args{"context_id": "demo", "permission": "full"})
		fmt.Printf("\n%s, through send_message with context_id \"demo\"\n", agent)
		for _, prompt := range prompts {
			turn := conversation.Say(prompt)
			fmt.Printf("  > %s\n  < %s   (turn %d, %.0f ms)\n", prompt, turn.Output, turn.Turn, turn.DurationS*1000)
		}
	}
	fmt.Println("\nEach first turn started a CLI, and each second turn reused that running process.")
}

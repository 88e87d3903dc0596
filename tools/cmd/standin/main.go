// Command standin takes the place of a CLI in tests.
//
// By default it is a Claude Code that answers at once and follows the scripted model's
// directives, for tests that are about everything but the CLIs. With STANDIN_WRAPS set it runs
// that real CLI instead, and garbles its output in the ways that CLIs are known to.
package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/agentshim/agentshim/clis"
)

func main() {
	var err error
	switch program := os.Getenv("STANDIN_WRAPS"); {
	case program != "":
		err = garble(program)
	case slices.Contains(os.Args, "--version"):
		fmt.Println(cmp.Or(os.Getenv("STANDIN_VERSION"), clis.Tested("@anthropic-ai/claude-code")))
	default:
		err = imitate()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

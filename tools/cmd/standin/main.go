// Command standin takes the place of a CLI in tests.
//
// By default it is a fake Claude Code that answers at once, for tests whose subject is not the CLIs.
// It follows the scripted model's directives, and runs every tool call as a shell command. Like the real CLI, it writes calls and
// results to its transcript, drops a call without a result when it resumes, and ends a turn at an interrupt. A prompt that starts
// with "[System:" goes on with the script of the prompt before it. A message that comes in mid-turn waits for the turn's end.
// It adds these directives:
//
//	[[busy N]]     at the start of the prompt: first report N tool calls that do nothing
//	[[crash]]      exit with an error after recording the prompt
//	[[unwritten]]  leave the turn out of the transcript
//	[[overwrite]]  empty the transcript before adding the prompt
//
// These variables change its behaviour:
//
//	STANDIN_ARRIVALS     a file that gets the time at which each message is read, in Unix nanoseconds
//	STANDIN_ASKS_MODEL   if set, ask the Messages API at ANTHROPIC_BASE_URL for each step, with the whole conversation
//	STANDIN_CALLS_TO     a TCP address that gets the command of every tool call before it runs
//	STANDIN_JOURNAL      a file that gets every prompt as it arrives, however its turn ends
//	STANDIN_MEMORY_MB    how much memory to hold
//	STANDIN_START_DELAY  how long to wait at the start, such as 2s
//	STANDIN_VERSION      the version to report in place of the tested one
//	STANDIN_WRAPS        a real CLI to run instead, whose output is then garbled in the ways that CLIs are known for
//
// An attempt is what one process does for one prompt. It is named by the time at which the prompt came, in Unix nanoseconds.
// Its commands find that in STANDIN_ATTEMPT, and its requests have it as their metadata.user_id.
package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/agentshim/agentshim/clis"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if program := os.Getenv("STANDIN_WRAPS"); program != "" {
		return runGarbled(program, args)
	}
	if slices.Contains(args, "--version") {
		fmt.Println(cmp.Or(os.Getenv("STANDIN_VERSION"), clis.Tested("@anthropic-ai/claude-code")))
		return nil
	}
	return runFakeClaude(args)
}

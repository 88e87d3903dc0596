package chaos_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// script is what one turn has the model do. Each step is a command that leaves its mark in the journal, which lies outside the
// workspace. Some add it to the workspace's file "log" too.
type script struct {
	// note is the conversation's ID and the turn's number in it. The prompt tells the agent to remember it.
	note  string
	steps int
	// logged has the marks of the steps that write to the workspace, in order.
	logged []string
	// prompt lacks the directive for the answer.
	prompt string
}

// stepCounts are the numbers of tool calls that a turn may have.
var stepCounts = []int{0, 2, 2, 2, 2, 3, 3}

// newScript has about one step in that many write to the workspace, which costs the worker several git commands.
func newScript(random *rand.Rand, contextID string, number, stepsPerWrite int) script {
	s := script{note: fmt.Sprintf("%s/%03d", contextID, number), steps: pick(random, stepCounts)}
	directives := []string{"[[note " + s.note + "]]"}
	for step := range s.steps {
		mark := s.mark(step)
		command := "echo ran " + mark + " $STANDIN_ATTEMPT > $JOURNAL"
		if random.IntN(stepsPerWrite) == 0 {
			command += "; echo " + mark + " >> log"
			s.logged = append(s.logged, mark)
		}
		directives = append(directives, thinking(random), "[[shell "+command+"]]")
	}
	s.prompt = strings.Join(append(directives, thinking(random)), " ")
	return s
}

// mark names a step. Marks sort in the order of their steps.
func (s script) mark(step int) string { return fmt.Sprintf("%s/%d", s.note, step) }

// noteOf returns the note of the turn that a mark belongs to.
func noteOf(mark string) string { return mark[:strings.LastIndex(mark, "/")] }

func thinking(random *rand.Rand) string { return fmt.Sprintf("[[wait %dms]]", random.IntN(30)) }

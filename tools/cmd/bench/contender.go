package main

import (
	"strings"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"

	"github.com/agentshim/agentshim/internal/testenv"
)

// contender is one way to talk to an agent, such as a bare CLI or agentshim, with the times that it has achieved.
type contender struct {
	name string
	// begin prepares a conversation. It is not timed, so it does only what is possible before the first prompt is known.
	begin func() conversation
	// firstTurnOnly is set if the contender has no follow-ups, or none that differ from another contender's.
	firstTurnOnly bool

	firstTurns samples
	followUps  samples
}

// conversation is one conversation with a contender.
type conversation struct {
	// say sends a prompt, and returns a text that contains the answer. The first call may have to start a process.
	say func(prompt string) string
	end func()
}

// runRound holds one conversation with each contender, and adds the times to the contenders' samples.
// Its pauses let a turn's background work, such as starting the next spare, end before another contender is timed.
func runRound(t testenv.T, contenders []*contender, followUps int) {
	conversations := make([]conversation, len(contenders))
	for i, c := range contenders {
		conversations[i] = c.begin()
		time.Sleep(300 * time.Millisecond) // A worker waits for a pause in its work before it starts a spare.
		waitForIdleCPU()
		c.firstTurns.measure(func() { takeTurn(t, c.name, conversations[i], 0) })
	}
	for turn := 1; turn <= followUps; turn++ {
		waitForIdleCPU()
		for offset := range contenders {
			i := (turn + offset) % len(contenders) // The order rotates, so that no contender always goes first.
			c := contenders[i]
			if c.firstTurnOnly {
				continue
			}
			time.Sleep(60 * time.Millisecond)
			c.followUps.measure(func() { takeTurn(t, c.name, conversations[i], turn) })
		}
	}
	for _, c := range conversations {
		c.end()
	}
}

// takeTurn sends one prompt, and checks from the answer that the model was given all of the earlier turns.
func takeTurn(t testenv.T, contenderName string, c conversation, earlierTurns int) {
	answer := c.say("[[note x]] [[recall]] [[say .]]")
	want := "You told me: x" + strings.Repeat(", x", earlierTurns) + "."
	if !strings.Contains(answer, want) {
		t.Fatalf("%s answered %q, want %q", contenderName, answer, want)
	}
}

// waitForIdleCPU waits until the machine has been almost idle for 200 ms, or for five seconds at most.
func waitForIdleCPU() {
	const idlePercent = 12
	for range 25 {
		busy, err := cpu.Percent(200*time.Millisecond, false)
		if err != nil || busy[0] < idlePercent {
			return
		}
	}
}

// inParallel runs work(0) to work(count-1) concurrently, and waits for all of them.
func inParallel(count int, work func(i int)) {
	var group sync.WaitGroup
	for i := range count {
		group.Go(func() { work(i) })
	}
	group.Wait()
}

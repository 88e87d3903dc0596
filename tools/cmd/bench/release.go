package main

import (
	"fmt"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// benchRelease runs this build beside the last release, to show what a change has cost.
func benchRelease(t testenv.T, o options) {
	rows := []string{"a follow-up on serve\tthe last release\tthis build\tthis build over the release"}
	rows = append(rows, compareFollowUps(t, o, "the stand-in", "claude", func() *rig.Rig { return rig.New(t).StandIn() }))
	for _, agent := range o.agents {
		rows = append(rows, compareFollowUps(t, o, agent, agent, func() *rig.Rig { return realRig(t, agent) }))
	}
	report(t, rows...)

	release := setUps(t, roomForLoad.With(rig.New(t).Released()))
	current := setUps(t, roomForLoad)
	rows = []string{"turns a second, 32 conversations\tthe last release\tthis build\tthis build to the release"}
	for i, name := range setUpNames {
		rows = append(rows, compareLoad(t, o, name, release[i], current[i]))
	}
	report(t, rows...)
}

func compareFollowUps(t testenv.T, o options, name, agent string, newRig func() *rig.Rig) string {
	serve := func(env rig.Env) *contender {
		gateway := newRig().Serve(env)
		return &contender{name: name, begin: (&ours{t: t, agent: agent, gateway: gateway}).talk}
	}
	release := serve(rig.New(t).Released())
	current := serve(nil)
	for range o.rounds {
		race(t, []*contender{release, current}, o.followUps)
	}
	return fmt.Sprintf("%s\t%v\t%v\t%s", name, release.followUp, current.followUp, current.followUp.over(release.followUp))
}

// compareLoad drives the two in turns, so that they share the machine's noise.
func compareLoad(t testenv.T, o options, name string, release, current *rig.Service) string {
	const lasting = 3 * time.Second
	rate := func(gateway *rig.Service) float64 {
		waitForQuiet()
		return float64(len(drive(t, gateway, lasting, 0))) / lasting.Seconds()
	}
	rate(release) // the first round starts the processes
	rate(current)
	var releaseRates, currentRates samples
	for range o.rounds {
		releaseRates = append(releaseRates, rate(release))
		currentRates = append(currentRates, rate(current))
	}
	const layout = "%.0f (%.0f to %.0f)"
	return fmt.Sprintf("%s\t%s\t%s\t%s", name, releaseRates.format(layout), currentRates.format(layout), currentRates.times(releaseRates))
}

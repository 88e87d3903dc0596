package main

import (
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// benchRelease runs this build beside the last release, to show what a change has cost.
func benchRelease(t testenv.T, o options) {
	followUps := newTable("a follow-up on serve", "the last release", "this build", "this build over the release")
	release, current := compareFollowUps(t, o, "claude", func() *rig.Rig { return rig.New(t).StandIn() })
	followUps.addRow("the stand-in", release, current, difference(current, release))
	for _, agent := range o.agents {
		release, current := compareFollowUps(t, o, agent, func() *rig.Rig { return realCLIRig(t, agent) })
		followUps.addRow(agent, release, current, difference(current, release))
	}
	followUps.print(t)

	const rateLayout = "%.0f (%.0f to %.0f)"
	rates := newTable("turns a second, 32 conversations", "the last release", "this build", "this build to the release")
	releaseRates := map[string]samples{}
	currentRates := map[string]samples{}
	for range o.rounds {
		// Two deployments of one build can differ by a tenth for as long as they run, so each round starts its own.
		rig.Main(func(t testenv.T) { compareTurnRates(t, releaseRates, currentRates) })
	}
	for _, name := range []string{serveName, splitName} {
		release := releaseRates[name]
		current := currentRates[name]
		rates.addRow(name, release.format(rateLayout), current.format(rateLayout), ratio(current, release))
	}
	rates.print(t)
}

// compareFollowUps returns the times of follow-ups on serve, for the last release and for this build.
func compareFollowUps(t testenv.T, o options, agent string, newRig func() *rig.Rig) (releaseTimes, currentTimes samples) {
	release := &contender{name: "the last release", begin: newShimClient(t, agent, newRig().Serve(rig.New(t).Released())).sendMessages}
	current := &contender{name: "this build", begin: newShimClient(t, agent, newRig().Serve()).sendMessages}
	for range o.rounds {
		runRound(t, []*contender{release, current}, o.followUps)
	}
	return release.followUps, current.followUps
}

// compareTurnRates adds the most turns a second of each deployment, by its name. It loads the release before and after
// this build, so that a drift in the machine's speed affects both alike.
func compareTurnRates(t testenv.T, releaseRates, currentRates map[string]samples) {
	const duration = 1500 * time.Millisecond
	releases := startDeployments(t, roomForLoad.With(rig.New(t).Released()))
	for i, current := range startDeployments(t, roomForLoad) {
		release := releases[i]
		maxTurnRate(t, release.gateway, time.Second) // This starts the CLIs.
		maxTurnRate(t, current.gateway, time.Second)
		waitForIdleCPU()
		before := maxTurnRate(t, release.gateway, duration)
		rate := maxTurnRate(t, current.gateway, 2*duration)
		after := maxTurnRate(t, release.gateway, duration)
		releaseRates[current.name] = append(releaseRates[current.name], (before+after)/2)
		currentRates[current.name] = append(currentRates[current.name], rate)
	}
}

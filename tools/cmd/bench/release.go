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
	releaseDeployments := startDeployments(t, roomForLoad.With(rig.New(t).Released()))
	rates := newTable("turns a second, 32 conversations", "the last release", "this build", "this build to the release")
	for i, d := range startDeployments(t, roomForLoad) {
		release, current := compareTurnRates(t, o, releaseDeployments[i].gateway, d.gateway)
		rates.addRow(d.name, release.format(rateLayout), current.format(rateLayout), ratio(current, release))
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

// compareTurnRates returns the most turns a second of both gateways. It loads them alternately,
// so that the machine's noise affects both alike.
func compareTurnRates(t testenv.T, o options, release, current *rig.Service) (releaseRates, currentRates samples) {
	rate := func(gateway *rig.Service) float64 {
		waitForIdleCPU()
		return maxTurnRate(t, gateway, 3*time.Second)
	}
	// The first round starts the CLIs, so it does not count.
	rate(release)
	rate(current)
	for range o.rounds {
		releaseRates = append(releaseRates, rate(release))
		currentRates = append(currentRates, rate(current))
	}
	return releaseRates, currentRates
}

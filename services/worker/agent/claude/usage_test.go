package claude

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

func TestTheMeterAddsUpToWhatTheAPIReported(t *testing.T) {
	testenv.SeedRapid(t)
	rapid.Check(t, func(t *rapid.T) {
		var m meter
		var reported, taken job.Usage
		addToSum := func(u apiUsage) {
			m.addSum(map[string]modelUsage{"model": {Input: u.Input, Output: u.Output, CacheRead: u.CacheRead}})
		}
		var counted []apiUsage
		// The CLI's guess at a broken stream cannot be told from a subagent's output, so a turn has one or the other.
		kinds := []string{"finished", "failed", rapid.SampledFrom([]string{"broken", "hidden"}).Draw(t, "third kind")}
		for _, kind := range rapid.SliceOf(rapid.SampledFrom(kinds)).Draw(t, "requests") {
			start := apiUsage{Output: 1}
			start.Input = rapid.Int64Range(1, 1e5).Draw(t, "input")
			start.CacheRead = rapid.Int64Range(0, 1e5).Draw(t, "cached")
			end := start
			end.Output = rapid.Int64Range(1, 1e4).Draw(t, "output")
			switch kind {
			case "finished":
				m.startStream(start)
				m.updateStream(apiUsage{Output: end.Output})
				m.endStream()
				reported.Add(end.tokens())
			case "failed":
				m.startStream(start)
				m.failStream()
				reported.Add(start.tokens())
				continue
			case "broken":
				m.startStream(start)
				reported.Add(start.tokens())
			case "hidden":
				m.expectHiddenRequests()
				reported.Add(end.tokens())
			}
			counted = append(counted, end)
		}
		taken.Add(m.take()) // A turn that is stopped takes its usage before the sum comes.
		for _, u := range counted {
			addToSum(u)
		}
		taken.Add(m.take())
		if taken != reported {
			t.Fatalf("the meter has %+v, and the API reported %+v", taken, reported)
		}
	})
}

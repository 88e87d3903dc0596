package adapters_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

// Claude Code reports a subscription's windows only if it is logged in with one.
var subscription = rig.Env{"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": oauthToken}

var tryAgainIn = regexp.MustCompile(`try again in (\d+) s`)

// wantWaitOf checks that a turn has failed with the time at which to try again. The CLIs add jitter to it.
func wantWaitOf(t *testing.T, turn rig.Turn, seconds int) {
	t.Helper()
	turn.Want(t, "failed", "rate_limited")
	match := tryAgainIn.FindStringSubmatch(turn.RawError)
	if match == nil {
		t.Errorf("the error %q lacks the wait of %d s", turn.RawError, seconds)
		return
	}
	if got, _ := strconv.Atoi(match[1]); got < seconds-10 || got > seconds+90 {
		t.Errorf("the error is %q, want a wait of about %d s", turn.RawError, seconds)
	}
}

func TestAUsedUpPlanIsWaitedOutOrSaysWhenItIsBack(t *testing.T) {
	forEachIsolation(t, func(t *testing.T, r *rig.Rig, agent string) {
		// With so little time for retries, only a wait that the API has stated lets a turn complete.
		talk := r.Serve(subscription, rig.Env{"SHIM_RETRY_S": "1"}).Client().Talk(agent, full, rig.Args{"timeout_s": 60})
		turn := talk.Say("[[note a]] [[shell echo x >>ran; echo runs=$(wc -l <ran)]] [[plan]] [[flaky 1 429 4]]")
		rig.Contains(t, turn.Output, "runs=1")

		const hour = 3600
		for _, seconds := range []int{2 * hour, 72 * hour, 71 * hour} {
			wantWaitOf(t, talk.Send(fmt.Sprintf("[[shell true]] [[plan]] [[fail 429 %d]]", seconds)), seconds)
		}
		talk.Recalls("a")
	})
}

// A wait of 10 s or more is taken without a process, so a new one has to go on from where the CLI gave up.
func TestSlowATurnGoesOnInANewProcessOnceItsPlanIsBack(t *testing.T) {
	forEachAgent(t, func(t *testing.T, r *rig.Rig, agent string) {
		talk := r.Serve(subscription, rig.Env{"SHIM_ISOLATION": "context"}).Client().Talk(agent, full, rig.Args{"timeout_s": 120})
		turn := talk.Say("[[shell echo x >>ran; echo runs=$(wc -l <ran)]] [[plan]] [[flaky 1 429 15]]")
		rig.Contains(t, turn.Output, "runs=1")
		rig.Equal(t, turn.Resumed, 1)
	})
}

// The CLI gives up on a window that is over six hours away. No test can wait for that, so a wrapper lowers the bound.
func TestClaudeGoesOnAfterAWindowThatItHasGivenUpOn(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Only("claude")
	wrapper := filepath.Join(testenv.Dir(t), "claude")
	const script = "#!/bin/sh\nCLAUDE_CODE_RETRY_WATCHDOG_MAX_USAGE_LIMIT_WAIT_MS=1000 exec claude \"$@\"\n"
	testenv.Must(t, os.WriteFile(wrapper, []byte(script), 0o755))
	talk := r.Serve(subscription, rig.Env{"SHIM_CLAUDE_BIN": wrapper}).Client().Talk("claude", full)

	turn := talk.Say("[[shell echo x >>ran; echo runs=$(wc -l <ran)]] [[plan]] [[flaky 1 429 4]]")
	rig.Contains(t, turn.Output, "runs=1")
	rig.Contains(t, lastRequest(t, r).Body, "[System:")
	rig.Equal(t, len(lastRequest(t, r).Prompts), 1)
}

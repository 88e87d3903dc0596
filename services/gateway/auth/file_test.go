package auth

import (
	"fmt"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
)

func openWith(t *testing.T, rest string) (*Directory, error) {
	return Open(settingsWithFile(t, ciFile(rest)))
}

func TestAMistakeInTheCallersFileIsRefusedWithItsLine(t *testing.T) {
	for line, mistakes := range map[int][]string{
		4: {
			"agents:\n    #  - claude", "agents: []", "agents: ~", `agents: ""`, "agents: claud",
			"permission:", "permission: # read", `permission: ""`, `permission: " "`, "permission: reed", "<<: {permission: }",
			"repos:", "repos: []", "repos: [example.com]",
			"daily_tokens:", "daily_tokens: 500.000", "daily_tokens: 0500", "daily_tokens: 0x10", "daily_tokens: 0",
			"daily_tokens: .inf", "daily_tokens: 500,000", "daily_tokens: 1.2345e2",
			"max_running: null", "max_running: 1.5",
		},
		5: {
			"push: false\n  - permission: read",
			"push: false\n---\n  - a: [\n  ]]",
		},
		6: {
			"agents:\n      - claude\n      -",
			"push: false\n  - group: '*'\n  - {group: interns, permission: read}",
			"push: false\n  - group: interns\n  - {group: interns, agents: codex}",
		},
		7: {"push: false\n---\n---\nmore: 1"},
	} {
		for _, mistake := range mistakes {
			if _, err := openWith(t, mistake); err == nil || !strings.Contains(err.Error(), fmt.Sprint("line ", line)) {
				t.Errorf("%q gives %v, want line %d", mistake, err, line)
			}
		}
	}
}

// Refusing the file would leave the last good one in force, and with it the right that was being taken away.
func TestABlankPushOrAdminGrantsNothing(t *testing.T) {
	directory, err := openWith(t, "push: # true\n    admin:")
	testenv.Must(t, err)
	caller, err := directory.Find(identityOfToken(ciToken))
	testenv.Must(t, err)
	if caller.Push || caller.Admin {
		t.Errorf("the rights are %+v", caller)
	}
}

func TestRightsAsPeopleWriteThem(t *testing.T) {
	for _, tokens := range []string{"5000000", "5_000_000", "5e6", "5e+06", "0.5e7"} {
		directory, err := openWith(t, "<<: &reader {permission: Read}\r\n    agents: Codex\r\n    daily_tokens: "+tokens+"\n---")
		testenv.Must(t, err)
		caller, err := directory.Find(identityOfToken(ciToken))
		testenv.Must(t, err)
		if caller.DailyTokens != 5_000_000 || caller.Ceiling != job.Read || fmt.Sprint(caller.Agents) != "[codex]" {
			t.Errorf("with %s, the rights are %+v", tokens, caller)
		}
	}
}

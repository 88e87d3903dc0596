package auth_test

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/auth"
)

var ciDigest = sha256.Sum256([]byte("ci"))

// open reads a callers file whose first three lines begin the caller ci.
func open(t *testing.T, rest string) (*auth.Directory, error) {
	file := filepath.Join(t.TempDir(), "callers.yaml")
	testenv.Write(t, file, fmt.Sprintf("callers:\n  - name: ci\n    token_sha256: %x\n    %s\n", ciDigest, rest))
	settings, err := config.Load(map[string]string{"SHIM_CALLERS_FILE": file})
	testenv.Must(t, err)
	return auth.Open(settings)
}

func TestASlipInTheCallersFileIsRefusedWithItsLine(t *testing.T) {
	for slip, line := range map[string]int{
		"agents:\n    #  - claude": 4, "agents: []": 4, "agents: ~": 4, "agents:\n      - claude\n      -": 6,
		`agents: ""`: 4, "agents: claud": 4,
		"permission:": 4, "permission: # read": 4, `permission: ""`: 4, `permission: " "`: 4, "permission: reed": 4,
		"repos:": 4, "repos: []": 4, "repos: [example.com]": 4,
		"daily_tokens:": 4, "daily_tokens: 500.000": 4, "daily_tokens: 0500": 4, "daily_tokens: 0x10": 4, "daily_tokens: 0": 4,
		"daily_tokens: .inf": 4, "daily_tokens: 500,000": 4, "daily_tokens: 1.2345e2": 4, "max_running: null": 4, "max_running: 1.5": 4,
		"push: false\n  - permission: read":                                    5,
		"push: false\n  - group: '*'\n  - {group: interns, permission: read}":  6,
		"push: false\n  - group: interns\n  - {group: interns, agents: codex}": 6,
		"<<: {permission: }":               4,
		"push: false\n---\n---\nmore: 1":   7,
		"push: false\n---\n  - a: [\n  ]]": 5,
	} {
		_, err := open(t, slip)
		if err == nil || !strings.Contains(err.Error(), fmt.Sprint("line ", line)) {
			t.Errorf("%q gives %v, want line %d", slip, err, line)
		}
	}
}

// Refusing the file would leave the last good one in force, and with it the right that was being taken away.
func TestABlankPushOrAdminGrantsNothing(t *testing.T) {
	directory, err := open(t, "push: # true\n    admin:")
	testenv.Must(t, err)
	caller, err := directory.Find(auth.Identity{Digest: ciDigest[:]})
	testenv.Must(t, err)
	if caller.Push || caller.Admin {
		t.Errorf("the rights are %+v", caller)
	}
}

func TestRightsAsPeopleWriteThem(t *testing.T) {
	for _, tokens := range []string{"5000000", "5_000_000", "5e6", "5e+06", "0.5e7"} {
		directory, err := open(t, "<<: &reader {permission: Read}\r\n    agents: Codex\r\n    daily_tokens: "+tokens+"\n---")
		testenv.Must(t, err)
		caller, err := directory.Find(auth.Identity{Digest: ciDigest[:]})
		testenv.Must(t, err)
		if caller.DailyTokens != 5_000_000 || caller.Ceiling != job.Read || fmt.Sprint(caller.Agents) != "[codex]" {
			t.Errorf("with %s, the rights are %+v", tokens, caller)
		}
	}
}

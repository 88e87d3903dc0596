package auth

import (
	"fmt"
	"slices"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
)

func TestAnAgentIsSharedIfSomeoneElseThanTheOwnerMayUseIt(t *testing.T) {
	second := fmt.Sprintf("agents: [claude, codex]\n  - {name: bob, token_sha256: %x, agents: codex}", digestOf("bob"))
	twoTokens := fmt.Sprintf("callers: [{name: ci, agents: codex, token_sha256: [%x, %x]}]", digestOf(ciToken), digestOf("next"))
	for _, test := range []struct {
		file, token string
		want        []string
	}{
		{"callers: []", gatewaytest.OwnerToken, nil},
		{ciFile("agents: codex"), gatewaytest.OwnerToken, []string{"codex"}},
		{ciFile(""), ciToken, nil},
		{twoTokens, ciToken, nil},
		{ciFile(second), ciToken, []string{"codex"}},
		{ciFile("agents: [claude, codex]\n  - {group: staff, agents: claude}"), ciToken, []string{"claude"}},
	} {
		set, err := loadCallers(settingsWithFile(t, test.file))
		testenv.Must(t, err)
		if got := set.byToken[digestOf(test.token)].SharedAgents; !slices.Equal(got, test.want) {
			t.Errorf("%s shares %q, want %q, with\n%s", test.token, got, test.want, test.file)
		}
	}
}

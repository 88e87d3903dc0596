package claude

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/agentshim/agentshim/services/worker/agent"
)

const (
	oauthBeta  = "oauth-2025-04-20"
	policyPath = "/api/claude_code/policy_limits"
	// policyFile is the CLI's own copy of the policy, which it goes by when it cannot get a newer one.
	policyFile = configDir + "/policy-limits.json"
)

// prepareFirstParty reports whether the CLI is to be told that the key proxy leads to Anthropic.
// Otherwise it takes the proxy for a third party, and leaves out cache scopes and betas.
//
// A CLI that is told so asks for the organization's policy past the proxy, where its stand-in is
// refused. So the worker reads the policy for it.
func prepareFirstParty(launch agent.Launch, u user) (bool, error) {
	upstream, _ := url.Parse(launch.ModelURL) // the key proxy has checked it
	if upstream == nil || !strings.EqualFold(upstream.Hostname(), apiHost) {
		return false, nil
	}
	var policy []byte
	switch login := u.explicitLogin(); login {
	case "ANTHROPIC_API_KEY":
		policy = launch.ReadDocument(policyPath, http.Header{"X-Api-Key": {u.env[login]}})
	case "CLAUDE_CODE_OAUTH_TOKEN":
		policy = launch.ReadDocument(policyPath, http.Header{"Authorization": {"Bearer " + u.env[login]}, "Anthropic-Beta": {oauthBeta}})
	}
	if policy == nil {
		// With a subscription's token and no policy, the CLI would withhold WebFetch for as long as it runs.
		return u.env["CLAUDE_CODE_OAUTH_TOKEN"] == "", nil
	}
	return true, launch.WriteFile(policyFile, policy)
}

package claude

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/agentshim/agentshim/services/worker/agent"
)

const (
	// firstPartyVariable tells the CLI that ANTHROPIC_BASE_URL leads to Anthropic.
	firstPartyVariable = "_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL"

	oauthBeta  = "oauth-2025-04-20"
	policyPath = "/api/claude_code/policy_limits"
	// policyFile is the CLI's own copy of the policy, which it goes by when it cannot get a newer one.
	policyFile = configDir + "/policy-limits.json"
)

// prepareFirstParty reports whether the CLI is to be told that the key proxy leads to Anthropic.
// Otherwise it takes the proxy for a third party, and leaves out cache scopes and betas.
//
// A CLI that is told so asks Anthropic directly for the organization's policy, and its stand-in
// key is refused there. So the worker reads the policy, and writes it where the CLI keeps its copy.
func prepareFirstParty(launch agent.Launch, user userConfig) (bool, error) {
	upstream, err := url.Parse(launch.ModelURL)
	if err != nil || !strings.EqualFold(upstream.Hostname(), apiHost) {
		return false, nil
	}
	policy := readPolicy(launch, user)
	if policy == nil {
		// With a subscription's token and no policy, the CLI would withhold WebFetch for as long as it runs.
		return user.env["CLAUDE_CODE_OAUTH_TOKEN"] == "", nil
	}
	return true, launch.WriteFile(policyFile, policy)
}

// readPolicy returns the organization's policy, or nil if there is none for this kind of credential or it cannot be read.
func readPolicy(launch agent.Launch, user userConfig) []byte {
	switch login := user.explicitLogin(); login {
	case "ANTHROPIC_API_KEY":
		return launch.ReadDocument(policyPath, http.Header{"X-Api-Key": {user.env[login]}})
	case "CLAUDE_CODE_OAUTH_TOKEN":
		return launch.ReadDocument(policyPath, http.Header{"Authorization": {"Bearer " + user.env[login]}, "Anthropic-Beta": {oauthBeta}})
	}
	return nil
}

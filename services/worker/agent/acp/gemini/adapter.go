// Package gemini drives Gemini CLI.
package gemini

import "github.com/agentshim/agentshim/services/worker/agent/acp"

// Adapter implements agent.Adapter for Gemini CLI.
type Adapter = acp.Gemini

package api

import "github.com/agentshim/agentshim/pkg/job"

// StatusExtension is the URI of the extension in an agent's card whose params are an AgentStatus.
const StatusExtension = "urn:agentshim:status"

// AgentStatus says whether an agent can take work.
type AgentStatus struct {
	Ready  bool   `json:"ready"`
	MCPURL string `json:"mcpUrl"`
	// CLIVersion and CLITested are absent if no worker has found the CLI.
	CLIVersion string `json:"cliVersion,omitempty"`
	CLITested  *bool  `json:"cliTested,omitempty"`
	// Problem and Limits may name a worker's paths, so only a caller who may use the agent gets them.
	Problem string   `json:"problem,omitempty"`
	Limits  []string `json:"limits,omitempty"`
}

// Card is the part of an A2A agent card that our own clients read. The whole card is the result of get_agent_card.
type Card struct {
	Name         string `json:"name"`
	Version      string `json:"version"`
	Capabilities struct {
		Extensions []struct {
			URI    string      `json:"uri"`
			Params AgentStatus `json:"params"`
		} `json:"extensions"`
	} `json:"capabilities"`
}

// Status returns the params of the card's StatusExtension. A card without one is not ready.
func (c Card) Status() AgentStatus {
	for _, extension := range c.Capabilities.Extensions {
		if extension.URI == StatusExtension {
			return extension.Params
		}
	}
	return AgentStatus{}
}

// Overview is the answer of /api/overview.
type Overview struct {
	Admin    bool            `json:"admin"`
	Agents   []AgentOverview `json:"agents"`
	Caller   string          `json:"caller"`
	CallerID string          `json:"callerId"`
	// MayPush and Ceiling are the caller's rights.
	MayPush bool           `json:"mayPush"`
	Ceiling job.Permission `json:"ceiling"`
	// Callers holds the ID and the name of each recent caller, if an admin has asked for them.
	Callers  [][2]string `json:"callers,omitzero"`
	TraceURL string      `json:"traceUrl"`
	// URL is the gateway's address. It is absent for a client of the local socket.
	URL     string       `json:"url,omitempty"`
	Workers []WorkerLoad `json:"workers"`
}

// AgentOverview is an agent's readiness and load.
type AgentOverview struct {
	Name  string `json:"name"`
	Ready bool   `json:"ready"`
	// Version is the CLI's, and Tested is the version that the adapter is tested with.
	Version string   `json:"version,omitempty"`
	Tested  string   `json:"tested,omitempty"`
	Login   string   `json:"login,omitempty"`
	Problem string   `json:"problem,omitempty"`
	Limits  []string `json:"limits,omitempty"`
	Waiting int64    `json:"waiting"`
	Running int64    `json:"running"`
}

// WorkerLoad is how busy one worker is.
type WorkerLoad struct {
	Agent    string `json:"agent"`
	Name     string `json:"name"`
	Running  int    `json:"running"`
	Capacity int    `json:"capacity"`
	Warm     int    `json:"warm"`
	// Problem says why the worker is not ready, if it is not.
	Problem string `json:"problem,omitempty"`
}

// UsageRow is what one caller used of one agent on one day, by UTC. The answer of /api/usage is an array of them.
type UsageRow struct {
	Day      string `json:"day"`
	Caller   string `json:"caller"`
	CallerID string `json:"callerId"`
	Agent    string `json:"agent"`
	Turns    int64  `json:"turns"`
	Failed   int64  `json:"failed"`
	job.Usage
}

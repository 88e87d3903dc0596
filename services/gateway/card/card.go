// Package card makes an agent's A2A card, which both the A2A front and the tool get_agent_card give out.
package card

import (
	"encoding/json"
	"fmt"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/services/gateway/service"
)

const bearerScheme = "bearer"

// New returns an agent's card. The version is agentshim's.
func New(agent service.AgentInfo, version string) (*a2a.AgentCard, error) {
	status, err := statusExtension(agent.Status)
	if err != nil {
		return nil, err
	}
	url := agent.BaseURL + "/agents/" + agent.Name
	return &a2a.AgentCard{
		Name:        agent.Name,
		Version:     version,
		Description: fmt.Sprintf("The %s coding agent, served by agentshim, in conversations that resume.", agent.Name),
		SupportedInterfaces: []*a2a.AgentInterface{
			{URL: url + "/", ProtocolBinding: a2a.TransportProtocolJSONRPC, ProtocolVersion: a2a.Version},
			{URL: url, ProtocolBinding: a2a.TransportProtocolHTTPJSON, ProtocolVersion: a2a.Version},
			{URL: url + "/", ProtocolBinding: a2a.TransportProtocolJSONRPC, ProtocolVersion: a2av0.Version},
		},
		Capabilities: a2a.AgentCapabilities{
			Streaming:         true,
			PushNotifications: agent.Notifies,
			Extensions:        []a2a.AgentExtension{status},
		},
		SecuritySchemes:      a2a.NamedSecuritySchemes{bearerScheme: a2a.HTTPAuthSecurityScheme{Scheme: "Bearer"}},
		SecurityRequirements: a2a.SecurityRequirementsOptions{{bearerScheme: {}}},
		DefaultInputModes:    []string{"text/plain", "application/json", "image/*", "application/octet-stream"},
		DefaultOutputModes:   []string{"text/plain", "text/x-diff", "application/json"},
		Skills: []a2a.AgentSkill{{
			ID:          "send_message",
			Name:        "Coding conversation",
			Tags:        []string{"code", agent.Name},
			Description: "Reads, writes and runs code in a workspace, and remembers the conversation.",
		}},
	}, nil
}

// statusExtension goes through JSON because the library takes an extension's params only as a map.
func statusExtension(status api.AgentStatus) (a2a.AgentExtension, error) {
	extension := a2a.AgentExtension{URI: api.StatusExtension, Description: "Whether a worker is ready, and its CLI's version."}
	encoded, err := json.Marshal(status)
	if err != nil {
		return extension, err
	}
	err = json.Unmarshal(encoded, &extension.Params)
	return extension, err
}

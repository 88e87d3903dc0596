package codex

import (
	"context"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/cloud"
)

const (
	// bedrockURLVariable replaces the address of Bedrock's endpoint, and ends in bedrockPath as that does.
	bedrockURLVariable = "SHIM_CODEX_BEDROCK_URL"
	bedrockPath        = "/openai/v1"
)

// cloudAPI implements agent.ModelAPI.Cloud.
func cloudAPI(ctx context.Context, env map[string]string) (*cloud.API, error) {
	name := env[config.CodexProviderVariable]
	if name == "" {
		return nil, nil
	}
	aws, err := cloud.LoadAWS(ctx, env)
	if err != nil {
		return nil, err
	}
	service := cloud.MantleService
	endpoint := cloud.MantleURL(aws.Region)
	if name == config.CodexRuntime {
		service = cloud.BedrockService
		endpoint = cloud.BedrockURL(aws.Region)
	}
	baseURL, err := cloud.BaseURL(env, bedrockURLVariable, endpoint+bedrockPath)
	if err != nil {
		return nil, err
	}
	route := cloud.Route{
		Calls:   cloud.Calls("POST " + bedrockPath + "/responses(/compact)?"),
		Prefix:  bedrockPath,
		BaseURL: baseURL,
		Signer:  aws.Signer(service, aws.Region),
	}
	variables := func(proxyURL, standIn string) map[string]string {
		return map[string]string{
			bedrockURLVariable:          proxyURL + bedrockPath,
			"AWS_BEARER_TOKEN_BEDROCK":  standIn,
			"AWS_REGION":                aws.Region,
			"AWS_EC2_METADATA_DISABLED": "true",
		}
	}
	return &cloud.API{
		Routes:    []cloud.Route{route},
		CheckPath: bedrockPath + "/responses",
		Remedy:    cloud.AWSRemedy,
		Variables: variables,
	}, nil
}

// useBedrock chooses the built-in provider that the operator has named.
func (u *userConfig) useBedrock(host agent.Host) {
	name := host.Env[config.CodexProviderVariable]
	u.login = config.CodexProviderVariable + "=" + name
	u.provider = provider{name: name}
	u.awsVariables = host.Pick("AWS_*")
	u.settings["model_provider"] = name
	if baseURL := host.Env[bedrockURLVariable]; baseURL != "" {
		u.settings["model_providers"] = table{name: table{"base_url": baseURL}}
	}
}

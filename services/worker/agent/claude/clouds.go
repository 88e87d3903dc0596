package claude

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/cloud"
)

const (
	useBedrock = "CLAUDE_CODE_USE_BEDROCK"
	useMantle  = "CLAUDE_CODE_USE_MANTLE"
	useVertex  = "CLAUDE_CODE_USE_VERTEX"
	useFoundry = "CLAUDE_CODE_USE_FOUNDRY"

	customHeadersVariable = "ANTHROPIC_CUSTOM_HEADERS"
)

// These are patterns for parts of Bedrock's paths. Other vendors' models are left out, since the key proxy could not count their usage.
const (
	bedrockClaude = `([\w-]+\.)?anthropic\.[\w.:-]+`
	bedrockARN    = `arn:aws[\w-]*:bedrock:[\w-]*:\d*:(` +
		`(inference-profile|foundation-model)%2F` + bedrockClaude + `|(application-inference-profile|provisioned-model)%2F\w+)`
	// The last is the ID of an application inference profile.
	bedrockModel  = `(` + bedrockClaude + `|` + bedrockARN + `|[a-z0-9]{12})`
	bedrockAction = `/(invoke|invoke-with-response-stream|count-tokens)`
)

// cloudAPI implements agent.ModelAPI.Cloud.
func cloudAPI(ctx context.Context, env map[string]string) (*cloud.API, error) {
	switch {
	case config.IsOn(env[useBedrock]), config.IsOn(env[useMantle]):
		return bedrockAPI(ctx, env)
	case config.IsOn(env[useVertex]):
		return vertexAPI(env)
	}
	return nil, nil
}

func bedrockAPI(ctx context.Context, env map[string]string) (*cloud.API, error) {
	aws, err := cloud.LoadAWS(ctx, env)
	if err != nil {
		return nil, err
	}
	api := &cloud.API{Remedy: cloud.AWSRemedy}
	if config.IsOn(env[useBedrock]) {
		if err := addRuntime(api, aws, env); err != nil {
			return nil, err
		}
	}
	if config.IsOn(env[useMantle]) {
		if err := addMantle(api, aws, env); err != nil {
			return nil, err
		}
	}
	api.Variables = func(proxyURL, standIn string) map[string]string {
		return map[string]string{
			"ANTHROPIC_BEDROCK_BASE_URL":        proxyURL,
			"ANTHROPIC_BEDROCK_MANTLE_BASE_URL": proxyURL + "/anthropic",
			"AWS_BEARER_TOKEN_BEDROCK":          standIn,
			"AWS_REGION":                        aws.Region,
			"AWS_EC2_METADATA_DISABLED":         "true",
			// With these the CLI would leave the stand-in out.
			"CLAUDE_CODE_SKIP_BEDROCK_AUTH": "",
			"CLAUDE_CODE_SKIP_MANTLE_AUTH":  "",
			customHeadersVariable:           withoutAuthorization(env[customHeadersVariable]),
		}
	}
	return api, nil
}

// addRuntime adds the routes to Bedrock's Invoke API, and to the inference profiles in which the CLI looks its models up.
func addRuntime(api *cloud.API, aws *cloud.AWS, env map[string]string) error {
	const urlVariable = "ANTHROPIC_BEDROCK_BASE_URL"
	const smallRegionVariable = "ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION"
	baseURL, err := cloud.BaseURL(env, urlVariable, "")
	if err != nil {
		return err
	}
	isGateway := config.IsOn(env["CLAUDE_CODE_SKIP_BEDROCK_AUTH"])
	add := func(calls, region, defaultURL string) {
		route := cloud.Route{Calls: cloud.Calls(calls), BaseURL: cmp.Or(baseURL, defaultURL)}
		if isGateway {
			route.Signer = gatewaySigner(env)
		} else {
			route.Signer = aws.Signer(cloud.BedrockService, region)
		}
		api.Routes = append(api.Routes, route)
	}

	smallModel := cmp.Or(env["ANTHROPIC_SMALL_FAST_MODEL"], env["ANTHROPIC_DEFAULT_HAIKU_MODEL"])
	if region := env[smallRegionVariable]; region != "" && smallModel != "" {
		if err := cloud.CheckRegion(smallRegionVariable, region); err != nil {
			return err
		}
		add(`POST /model/`+regexp.QuoteMeta(strings.ReplaceAll(smallModel, "/", "%2F"))+bedrockAction, region, cloud.BedrockURL(region))
	}
	model := bedrockModel
	if isGateway {
		model += `|\w[\w.:@-]*` // A gateway has its own names.
	} else {
		api.CheckPath = "/model/anthropic.claude-haiku-4-5-20251001-v1:0/count-tokens"
	}
	add(`POST /model/(`+model+`)`+bedrockAction, aws.Region, cloud.BedrockURL(aws.Region))
	add(`GET /inference-profiles(/\w([\w.:-]|%3A)*(%2F\w([\w.:-]|%3A)*)?)?`, aws.Region, "https://bedrock."+aws.Region+".amazonaws.com")
	return nil
}

// addMantle adds the route to the endpoint at which Bedrock serves Anthropic's own API.
func addMantle(api *cloud.API, aws *cloud.AWS, env map[string]string) error {
	baseURL, err := cloud.BaseURL(env, "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", cloud.MantleURL(aws.Region)+"/anthropic")
	if err != nil {
		return err
	}
	route := cloud.Route{Calls: cloud.Calls(`POST /anthropic/v1/messages(/count_tokens)?`), Prefix: "/anthropic", BaseURL: baseURL}
	if config.IsOn(env["CLAUDE_CODE_SKIP_MANTLE_AUTH"]) {
		route.Signer = gatewaySigner(env)
	} else {
		route.Signer = aws.Signer(cloud.MantleService, aws.Region)
		api.CheckPath = cmp.Or(api.CheckPath, "/anthropic/v1/messages/count_tokens")
	}
	api.Routes = append(api.Routes, route)
	return nil
}

func vertexAPI(env map[string]string) (*cloud.API, error) {
	const projectVariable = "ANTHROPIC_VERTEX_PROJECT_ID"
	google := cloud.NewGoogle(env)
	project := cmp.Or(env[projectVariable], env["GCLOUD_PROJECT"], env["GOOGLE_CLOUD_PROJECT"], google.Project())
	regions, regionErr := vertexRegions(env)
	baseURL, urlErr := cloud.BaseURL(env, "ANTHROPIC_VERTEX_BASE_URL", "")
	if err := errors.Join(cloud.CheckProject(projectVariable, project), regionErr, urlErr); err != nil {
		return nil, err
	}
	modelsIn := func(region string) string {
		return "/v1/projects/" + project + "/locations/" + region + "/publishers/anthropic/models/"
	}
	api := &cloud.API{Remedy: cloud.GoogleRemedy}
	var signer cloud.Signer = google
	if config.IsOn(env["CLAUDE_CODE_SKIP_VERTEX_AUTH"]) {
		signer = gatewaySigner(env)
	} else {
		api.CheckPath = modelsIn(regions[0]) + "count-tokens:rawPredict"
	}
	for _, region := range regions {
		api.Routes = append(api.Routes, cloud.Route{
			Calls:   cloud.Calls("POST " + regexp.QuoteMeta(modelsIn(region)) + cloud.VertexModel + ":(rawPredict|streamRawPredict)"),
			Prefix:  "/v1",
			BaseURL: cmp.Or(baseURL, cloud.VertexURL(region)+"/v1"),
			Signer:  signer,
		})
	}
	api.Variables = func(proxyURL, standIn string) map[string]string {
		return map[string]string{
			"ANTHROPIC_VERTEX_BASE_URL":    proxyURL + "/v1",
			"CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
			"ANTHROPIC_AUTH_TOKEN":         standIn,
			"CLOUD_ML_REGION":              regions[0],
			projectVariable:                project,
			customHeadersVariable:          withoutAuthorization(env[customHeadersVariable]),
		}
	}
	return api, nil
}

// vertexRegions returns the CLI's default region, and after it those that are set for single models.
func vertexRegions(env map[string]string) ([]string, error) {
	regions := []string{cmp.Or(env["CLOUD_ML_REGION"], "us-east5")}
	errs := []error{cloud.CheckRegion("CLOUD_ML_REGION", regions[0])}
	byVariable := agent.Host{Env: env}.Pick("VERTEX_REGION_*")
	for _, variable := range slices.Sorted(maps.Keys(byVariable)) {
		regions = append(regions, byVariable[variable])
		errs = append(errs, cloud.CheckRegion(variable, byVariable[variable]))
	}
	return regions, errors.Join(errs...)
}

// gatewaySigner sends what the CLI would send to a gateway that signs in to the cloud by itself.
func gatewaySigner(env map[string]string) cloud.Signer {
	if value := customHeaders(env).Get("Authorization"); value != "" {
		return cloud.Header{Name: "Authorization", Value: value}
	}
	return cloud.Bearer(env["ANTHROPIC_AUTH_TOKEN"])
}

var authorizationLine = regexp.MustCompile(`(?im)^\s*authorization\s*:.*\n?`)

// withoutAuthorization takes out of the operator's headers the one that would replace the stand-in.
func withoutAuthorization(headers string) string {
	return authorizationLine.ReplaceAllString(headers, "")
}

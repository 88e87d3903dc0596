package claude

import (
	"maps"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/services/worker/cloud"
)

// cloudFor describes a cloud, and asks no server.
func cloudFor(t *testing.T, variables map[string]string) *cloud.API {
	env := map[string]string{
		"HOME":                        t.TempDir(),
		"AWS_CONFIG_FILE":             os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_EC2_METADATA_DISABLED":   "true",
	}
	maps.Copy(env, variables)
	api, err := cloudAPI(t.Context(), env)
	testenv.Must(t, err)
	return api
}

// wantRoutes checks where each call leads. An empty address says that it is refused.
func wantRoutes(t *testing.T, api *cloud.API, addresses map[string]string) {
	t.Helper()
	for call, want := range addresses {
		var got string
		for _, route := range api.Routes {
			if got == "" && route.Calls.MatchString(call) {
				got = route.BaseURL
			}
		}
		if got != want {
			t.Errorf("%s leads to %q, want %q", call, got, want)
		}
	}
}

func TestOnlyClaudesCallsLeadToBedrock(t *testing.T) {
	const runtime = "https://bedrock-runtime.eu-west-1.amazonaws.com"
	const arn = "POST /model/arn:aws:bedrock:eu-west-1:123456789012:"
	api := cloudFor(t, map[string]string{
		useBedrock:                              "true",
		useMantle:                               "1",
		"AWS_REGION":                            "eu-west-1",
		"ANTHROPIC_DEFAULT_HAIKU_MODEL":         "us.anthropic.small",
		"ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION": "us-west-2",
	})
	wantRoutes(t, api, map[string]string{
		"POST /model/eu.anthropic.claude-x-v1:0/invoke-with-response-stream": runtime,
		arn + "application-inference-profile%2Fabc/invoke":                   runtime,
		arn + "inference-profile%2Fglobal.anthropic.claude-x/count-tokens":   runtime,

		"POST /model/us.anthropic.small/invoke": "https://bedrock-runtime.us-west-2.amazonaws.com",
		"POST /anthropic/v1/messages":           "https://bedrock-mantle.eu-west-1.api.aws/anthropic",
		"GET /inference-profiles":               "https://bedrock.eu-west-1.amazonaws.com",

		"POST /inference-profiles":                             "",
		"GET /inference-profiles/..%2Fguardrails":              "",
		"POST /model-invocation-job":                           "",
		"POST /anthropic/v1/messages/batches":                  "",
		"POST /model/meta.llama3/invoke":                       "",
		"POST /model/anthropic.claude-x/converse":              "",
		arn + "foundation-model%2Fmeta.llama3/invoke":          "",
		arn + "application-inference-profile%2F..%2F../invoke": "",
	})
}

func TestOnlyTheConfiguredProjectAndRegionsLeadToVertex(t *testing.T) {
	api := cloudFor(t, map[string]string{
		useVertex:                        "1",
		"ANTHROPIC_VERTEX_PROJECT_ID":    "ours",
		"CLOUD_ML_REGION":                "global",
		"VERTEX_REGION_CLAUDE_HAIKU_4_5": "us-east5",
		"VERTEX_REGION_CLAUDE_5_OPUS":    "eu",
	})
	const model = "/publishers/anthropic/models/claude-x@1:streamRawPredict"
	wantRoutes(t, api, map[string]string{
		"POST /v1/projects/ours/locations/global" + model:   "https://aiplatform.googleapis.com/v1",
		"POST /v1/projects/ours/locations/us-east5" + model: "https://us-east5-aiplatform.googleapis.com/v1",
		"POST /v1/projects/ours/locations/eu" + model:       "https://aiplatform.eu.rep.googleapis.com/v1",

		"POST /v1/projects/other/locations/global" + model:                            "",
		"POST /v1/projects/ours/locations/asia-east1" + model:                         "",
		"POST /v1/projects/ours/locations/global/customJobs":                          "",
		"POST /v1/projects/ours/locations/global/publishers/meta/models/x:rawPredict": "",
	})
}

func TestAGatewaysTokenStaysInTheWorker(t *testing.T) {
	api := cloudFor(t, map[string]string{
		useBedrock:                      "1",
		"CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1",
		customHeadersVariable:           "Authorization: Bearer s3cret\nX-Team: ours",
	})
	request := &http.Request{Header: http.Header{}}
	testenv.Must(t, api.Routes[0].Signer.Sign(request, nil))
	forCLI := api.Variables("http://proxy", "stand-in")[customHeadersVariable]
	if request.Header.Get("Authorization") != "Bearer s3cret" || forCLI != "X-Team: ours" {
		t.Errorf("the gateway gets %v, and the CLI %q", request.Header, forCLI)
	}
}

func TestARegionThatWouldChangeTheHostIsRefused(t *testing.T) {
	env := map[string]string{useVertex: "1", "ANTHROPIC_VERTEX_PROJECT_ID": "ours", "CLOUD_ML_REGION": "other.test/", "HOME": t.TempDir()}
	if _, err := cloudAPI(t.Context(), env); err == nil || !strings.Contains(err.Error(), "CLOUD_ML_REGION") {
		t.Errorf("the error is %v", err)
	}
}

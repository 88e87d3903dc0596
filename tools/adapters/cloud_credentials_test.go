package adapters_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/acp/gemini"
	"github.com/agentshim/agentshim/services/worker/agent/claude"
	"github.com/agentshim/agentshim/services/worker/agent/codex"
	"github.com/agentshim/agentshim/services/worker/cloud"
	"github.com/agentshim/agentshim/services/worker/keyproxy"
	"github.com/agentshim/agentshim/tools/rig"
	"github.com/agentshim/agentshim/tools/scripted"
)

// checkCloud runs a worker's check of its credentials in this process, and names the outcome.
// The SDKs read the process's environment, so that is set too, and the test cannot run in parallel.
func checkCloud(t *testing.T, name string, env rig.Env) (outcome string, err error) {
	env = env.With(rig.Env{"HOME": t.TempDir(), "AWS_MAX_ATTEMPTS": "1"})
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	for _, file := range []string{"AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"} {
		t.Setenv(file, os.DevNull) // The SDK has worked its default paths out before HOME was set.
	}
	for variable, value := range env {
		t.Setenv(variable, value)
	}
	adapters := map[string]agent.Adapter{"claude": claude.Adapter{}, "codex": codex.Adapter{}, "gemini": gemini.Adapter{}}
	agentName, _, _ := strings.Cut(name, "/")
	api, err := adapters[agentName].Describe().API.Cloud(t.Context(), env)
	if err != nil {
		return "misconfigured", err
	}
	proxy, err := keyproxy.StartRoutes(api.Routes, &config.Settings{Env: env})
	testenv.Must(t, err)
	defer proxy.Close()
	switch err := proxy.CheckCloud(t.Context(), api.CheckPath); {
	case err == nil:
		return "works", nil
	case errors.Is(err, keyproxy.ErrRejected):
		return "rejected", err
	case errors.Is(err, cloud.ErrNoCredentials):
		return "none", err
	default:
		return "outage", err
	}
}

func TestEachKindOfCloudCredentialIsChecked(t *testing.T) {
	c := startClouds(t, &scripted.Model{})
	wrongToken := c.write(t, "wrong-token", "another token")
	profiles := rig.Env{
		"AWS_REGION": "",
		"AWS_CONFIG_FILE": c.write(t, "config",
			"[profile team]\nregion = "+awsRegion+"\n[profile program]\ncredential_process = echo s3cret\n"),
		"AWS_SHARED_CREDENTIALS_FILE": c.write(t, "credentials",
			"[team]\naws_access_key_id = "+scripted.AWSKeyID+"\naws_secret_access_key = "+scripted.AWSSecretKey+"\n"),
	}
	container := func(tokenFile string) rig.Env {
		return rig.Env{
			"AWS_CONTAINER_CREDENTIALS_FULL_URI":     c.awsURL + scripted.AWSContainerPath,
			"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": tokenFile,
		}
	}
	googleFile := func(name, content string) rig.Env {
		return rig.Env{"GOOGLE_APPLICATION_CREDENTIALS": c.write(t, name, content)}
	}
	serviceAccount := googleFile("key.json", scripted.ServiceAccountFile(c.vertexURL))
	wrongFederation := googleFile("wrong.json", scripted.FederationFile(c.vertexURL, wrongToken))
	closed := testenv.FreeAddress()
	closedSTS := webIdentity(c.tokenFile).With(rig.Env{"AWS_ENDPOINT_URL_STS": "http://" + closed})

	for name, test := range map[string]struct {
		cloud  string
		env    rig.Env
		isDown bool
		want   string
	}{
		"keys":                     {"claude/bedrock", awsKeys, false, "works"},
		"keys for Mantle":          {"claude/mantle", awsKeys, false, "works"},
		"keys for Codex":           {"codex/bedrock", awsKeys, false, "works"},
		"a wrong secret":           {"claude/bedrock", awsKeys.With(rig.Env{"AWS_SECRET_ACCESS_KEY": "wrong"}), false, "rejected"},
		"a wrong key for Mantle":   {"codex/mantle", awsKeys.With(rig.Env{"AWS_ACCESS_KEY_ID": "AKIAWRONG"}), false, "rejected"},
		"an API key":               {"claude/bedrock", rig.Env{"AWS_BEARER_TOKEN_BEDROCK": scripted.AWSAPIKey}, false, "works"},
		"a wrong API key and keys": {"claude/bedrock", awsKeys.With(rig.Env{"AWS_BEARER_TOKEN_BEDROCK": "wrong"}), false, "rejected"},
		"a profile":                {"claude/bedrock", profiles.With(rig.Env{"AWS_PROFILE": "team"}), false, "works"},
		"an unknown profile":       {"claude/bedrock", profiles.With(rig.Env{"AWS_PROFILE": "typo"}), false, "misconfigured"},
		"a profile's bad program":  {"claude/bedrock", profiles.With(rig.Env{"AWS_PROFILE": "program"}), false, "none"},
		"a web identity":           {"claude/bedrock", webIdentity(c.tokenFile), false, "works"},
		"a wrong web identity":     {"claude/bedrock", webIdentity(wrongToken), false, "none"},
		"a missing token":          {"claude/bedrock", webIdentity(c.dir + "/missing"), false, "none"},
		"STS is down":              {"claude/bedrock", webIdentity(c.tokenFile), true, "outage"},
		"STS is unreachable":       {"claude/bedrock", closedSTS, false, "outage"},
		"a container":              {"claude/bedrock", container(c.tokenFile), false, "works"},
		"a wrong container":        {"claude/bedrock", container(wrongToken), false, "none"},
		"a closed address":         {"claude/bedrock", rig.Env{"AWS_CONTAINER_CREDENTIALS_FULL_URI": "http://" + closed}, false, "none"},
		"nothing for AWS":          {"claude/bedrock", nil, false, "none"},

		"a service account":     {"claude/vertex", serviceAccount.With(rig.Env{"ANTHROPIC_VERTEX_PROJECT_ID": ""}), false, "works"},
		"federation":            {"gemini/vertex", c.federation(), false, "works"},
		"a wrong federation":    {"gemini/vertex", wrongFederation, false, "none"},
		"Google's STS is down":  {"claude/vertex", c.federation(), true, "outage"},
		"a file that is no key": {"claude/vertex", googleFile("text", "s3cret"), false, "none"},
		"a metadata server":     {"claude/vertex", nil, false, "works"},
		"another project":       {"claude/vertex", rig.Env{"ANTHROPIC_VERTEX_PROJECT_ID": "typo"}, false, "rejected"},
		"no project":            {"gemini/vertex", rig.Env{"GOOGLE_CLOUD_PROJECT": ""}, false, "misconfigured"},
		"a key for Vertex":      {"gemini/vertex", rig.Env{"GOOGLE_API_KEY": scripted.GoogleAPIKey}, false, "works"},
		"a wrong one":           {"gemini/vertex", rig.Env{"GOOGLE_API_KEY": "wrong"}, false, "rejected"},
		"nothing for Google":    {"claude/vertex", rig.Env{"GCE_METADATA_HOST": closed}, false, "none"},
	} {
		t.Run(name, func(t *testing.T) {
			c.aws.Down.Store(test.isDown)
			c.vertex.Down.Store(test.isDown)
			got, err := checkCloud(t, test.cloud, c.choose(test.cloud).With(test.env))
			if got != test.want || err != nil && strings.Contains(err.Error(), "s3cret") {
				t.Errorf("the outcome is %s (%v), want %s", got, err, test.want)
			}
		})
	}
}

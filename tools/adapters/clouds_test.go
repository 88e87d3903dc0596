package adapters_test

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
	"github.com/agentshim/agentshim/tools/scripted"
)

const (
	awsRegion      = "eu-west-1"
	googleLocation = "europe-west1"
)

// clouds are a scripted AWS and Google on loopback, and the files that a pod would have for them.
type clouds struct {
	aws    *scripted.AWS
	vertex *scripted.Vertex

	awsURL, vertexURL string
	// dir holds the files.
	dir, tokenFile, federationFile string
	// env leads every SDK and CLI to these servers, and away from metadata addresses and all other hosts. It has no credentials.
	env rig.Env
}

func startClouds(t *testing.T, model *scripted.Model) *clouds {
	start := func(handler http.Handler) string {
		server := httptest.NewServer(handler)
		t.Cleanup(func() {
			server.CloseClientConnections()
			server.Close()
		})
		return server.URL
	}
	c := &clouds{
		aws:    &scripted.AWS{Model: model, Region: awsRegion},
		vertex: &scripted.Vertex{Model: model, Locations: []string{googleLocation}},
		dir:    testenv.Dir(t),
	}
	c.awsURL = start(c.aws)
	c.vertexURL = start(c.vertex)
	c.tokenFile = c.write(t, "token", scripted.IdentityToken)
	c.federationFile = c.write(t, "federation.json", scripted.FederationFile(c.vertexURL, c.tokenFile))
	deadEnd := start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("something tried to reach %s%s", r.Host, r.URL.Path)
		http.Error(w, "refused", http.StatusForbidden)
	}))
	c.env = rig.Env{
		"HTTPS_PROXY":               deadEnd,
		"HTTP_PROXY":                deadEnd,
		"NO_PROXY":                  "127.0.0.1",
		"AWS_EC2_METADATA_DISABLED": "true",
		"AWS_ENDPOINT_URL_STS":      c.awsURL,
		"GCE_METADATA_HOST":         strings.TrimPrefix(c.vertexURL, "http://"),
	}
	return c
}

func (c *clouds) write(t *testing.T, name, content string) string {
	path := filepath.Join(c.dir, name)
	testenv.Write(t, path, content)
	return path
}

func webIdentity(tokenFile string) rig.Env {
	return rig.Env{"AWS_ROLE_ARN": scripted.AWSRole, "AWS_WEB_IDENTITY_TOKEN_FILE": tokenFile}
}

func (c *clouds) federation() rig.Env {
	return rig.Env{"GOOGLE_APPLICATION_CREDENTIALS": c.federationFile}
}

var awsKeys = rig.Env{"AWS_ACCESS_KEY_ID": scripted.AWSKeyID, "AWS_SECRET_ACCESS_KEY": scripted.AWSSecretKey}

// choose returns the variables that make an agent use a cloud, without credentials. The name is the agent's, a slash and the cloud's.
func (c *clouds) choose(name string) rig.Env {
	aws := func(variable, value, urlVariable, path string) rig.Env {
		return c.env.With(rig.Env{"AWS_REGION": awsRegion, variable: value, urlVariable: c.awsURL + path})
	}
	return map[string]rig.Env{
		"claude/bedrock": aws("CLAUDE_CODE_USE_BEDROCK", "1", "ANTHROPIC_BEDROCK_BASE_URL", ""),
		"claude/mantle":  aws("CLAUDE_CODE_USE_MANTLE", "1", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", "/mantle/anthropic"),
		"codex/mantle":   aws("SHIM_CODEX_PROVIDER", "amazon-bedrock", "SHIM_CODEX_BEDROCK_URL", "/mantle/openai/v1"),
		"codex/bedrock":  aws("SHIM_CODEX_PROVIDER", "amazon-bedrock-runtime", "SHIM_CODEX_BEDROCK_URL", "/openai/v1"),
		"claude/vertex": c.env.With(rig.Env{
			"CLAUDE_CODE_USE_VERTEX":      "1",
			"ANTHROPIC_VERTEX_BASE_URL":   c.vertexURL + "/v1",
			"ANTHROPIC_VERTEX_PROJECT_ID": scripted.GoogleProject,
			"CLOUD_ML_REGION":             googleLocation,
		}),
		"gemini/vertex": c.env.With(rig.Env{
			"GOOGLE_GENAI_USE_VERTEXAI": "true",
			"GOOGLE_VERTEX_BASE_URL":    c.vertexURL,
			"GOOGLE_CLOUD_PROJECT":      scripted.GoogleProject,
			"GOOGLE_CLOUD_LOCATION":     googleLocation,
		}),
	}[name]
}

// forEachCloud gives each test a rig whose agent uses a cloud, with a pod's identity, under the context isolation.
func forEachCloud(t *testing.T, names []string, test func(t *testing.T, r *rig.Rig, c *clouds, agent string)) {
	t.Parallel()
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			agent, cloud, _ := strings.Cut(name, "/")
			r := rig.New(t).Only(agent)
			c := startClouds(t, r.Model)
			identity := webIdentity(c.tokenFile)
			if cloud == "vertex" {
				identity = c.federation()
			}
			r.Env = r.Env.With(c.choose(name), identity, rig.Env{"SHIM_ISOLATION": "context"})
			test(t, r, c, agent)
		})
	}
}

var (
	usualClouds = []string{"claude/bedrock", "claude/vertex", "codex/mantle", "gemini/vertex"}
	otherClouds = []string{"claude/mantle", "codex/bedrock"}
)

func TestTheWorkerSignsForACloud(t *testing.T) { forEachCloud(t, usualClouds, testSigning) }

func TestSlowTheWorkerSignsForBedrocksOtherEndpoints(t *testing.T) {
	forEachCloud(t, otherClouds, testSigning)
}

func TestSlowTheWorkerSignsForACLIInASandboxContainer(t *testing.T) {
	forEachCloud(t, []string{"claude/bedrock", "claude/vertex"}, func(t *testing.T, r *rig.Rig, c *clouds, agent string) {
		r.Split().Pod(agent, passEverything)
		wantNoCredentials(t, r, c, r.Gateway().Client().Talk(agent))
	})
}

var passEverything = rig.Env{"SHIM_PASS_ENV": "AWS_*,GOOGLE_*,GCE_*"}

func testSigning(t *testing.T, r *rig.Rig, c *clouds, agent string) {
	if agent == "codex" { // On Bedrock, earlier versions lack the tool through which the scripted model runs commands.
		r.Env = r.Env.With(r.NewestCLIs())
	}
	wantNoCredentials(t, r, c, r.Serve(passEverything).Client().Talk(agent))
}

// wantNoCredentials takes turns in which the agent looks for the worker's credentials. The suite checks their usage too.
func wantNoCredentials(t *testing.T, r *rig.Rig, c *clouds, talk *rig.Conversation) {
	// The worker masks what it knows, so the command changes the case of what it finds.
	search := "(env; cat /proc/$PPID/environ " + c.tokenFile + "; grep -rah -e ya29 -e scripted.identit[y] $HOME $TMPDIR) 2>&1"
	talk.Say("[[shell " + search + " | tr '\\0a-z' '\\nA-Z' | cut -c -200]]")
	found := strings.Join(lastRequest(t, r).Results, "\n")
	rig.Contains(t, found, "PATH=", strings.ToUpper("cat: "+c.tokenFile+": "))
	for _, secret := range []string{
		scripted.IdentityToken, scripted.AWSTemporaryKey, scripted.AWSSessionToken, scripted.GoogleAccessToken, scripted.AWSRole,
		"AWS_WEB_IDENTITY_TOKEN_FILE", "GOOGLE_APPLICATION_CREDENTIALS", "dummy-",
	} {
		rig.Lacks(t, found, strings.ToUpper(secret))
	}
	rig.Equal(t, c.aws.Issued.Load()+c.vertex.Issued.Load(), 1)

	if r.Env["CLAUDE_CODE_USE_BEDROCK"] != "" { // An ARN is escaped in a path, and once more for the signature.
		const profile = "arn:aws:bedrock:" + awsRegion + ":123456789012:application-inference-profile/abc"
		talk.Say("hi", rig.Args{"model": profile})
		rig.Equal(t, lastRequest(t, r).Model, profile)
	}
}

func TestSlowACloudsFailuresHaveTheUsualCodes(t *testing.T) {
	forEachCloud(t, append(usualClouds, otherClouds...), func(t *testing.T, r *rig.Rig, c *clouds, agent string) {
		c.aws.Brief.Store(true)
		c.vertex.Brief.Store(true)
		talk := r.Serve(rig.Env{"SHIM_RETRY_S": "3"}).Client().Talk(agent)
		talk.Say("[[note kept]]")
		talk.Send("[[fail 401]]").Want(t, "failed", "auth_error")
		talk.Send("[[fail 429]]").Want(t, "failed", "rate_limited")
		talk.Send("[[poison]]").Want(t, "failed", "model_error")

		c.aws.Revoked.Store(true)
		c.vertex.Revoked.Store(true)
		talk.Send("hi").Want(t, "failed", "auth_error")
		c.aws.Revoked.Store(false)
		c.vertex.Revoked.Store(false)
		// AWS's SDK remembers a refusal for a few seconds.
		testenv.Eventually(t, time.Minute, "a turn works again", func() bool { return talk.Send("hi").State == "completed" })
		talk.Recalls("kept")
	})
}

// Here the CLIs' own SDKs sign, which also shows that the scripted AWS checks a signature as they make it.
func TestSlowACLISignsInToACloudByItselfUnderTheUserIsolation(t *testing.T) {
	names := []string{"claude/bedrock", "codex/mantle", "gemini/vertex"}
	forEachCloud(t, names, func(t *testing.T, r *rig.Rig, _ *clouds, agent string) {
		r.UncheckedUsage() // Claude Code tries its models as it starts, and does not count that.
		env := rig.Env{"SHIM_ISOLATION": "user", "GOOGLE_API_KEY": scripted.GoogleAPIKey, "SHIM_PASS_ENV": "GCE_METADATA_HOST"}
		rig.Equal(t, r.Serve(env, awsKeys).Client().Talk(agent).Say("[[say signed]]").Output, "signed")
	})
}

func TestAnAgentWhoseCloudRefusesItsIdentityIsNotReady(t *testing.T) {
	forEachCloud(t, []string{"claude/bedrock"}, func(t *testing.T, r *rig.Rig, c *clouds, _ string) {
		c.aws.Revoked.Store(true)
		report := doctor(r, rig.Env{"SHIM_CLAUDE_BIN": "git"})
		rig.Contains(t, report, "FAIL claude", "sts:AssumeRoleWithWebIdentity", "AWS_ROLE_ARN")
		rig.Contains(t, doctor(r, rig.Env{"SHIM_READ_PATHS": c.dir}), "which holds "+c.tokenFile)
	})
}

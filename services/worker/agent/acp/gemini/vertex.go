package gemini

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/cloud"
)

// cloudAPI implements agent.ModelAPI.Cloud. The CLI gets its stand-in as a key for Vertex AI, which is the only way to keep it from
// signing in by itself. With a key it names no project or location, so the route adds them.
func cloudAPI(_ context.Context, env map[string]string) (*cloud.API, error) {
	const urlVariable = "GOOGLE_VERTEX_BASE_URL"
	const methods = ":(generateContent|streamGenerateContent|countTokens)"
	if defaultAuthType(agent.Host{Env: env}) != authVertex {
		return nil, nil
	}
	api := &cloud.API{Variables: func(proxyURL, standIn string) map[string]string {
		return map[string]string{urlVariable: proxyURL, "GOOGLE_API_KEY": standIn}
	}}
	version := "/" + cmp.Or(env["GOOGLE_GENAI_API_VERSION"], "v1beta1")
	models := version + "/publishers/google/models/"
	api.CheckPath = models + "gemini-2.5-flash:countTokens"
	route := cloud.Route{
		Calls:  cloud.Calls("POST " + regexp.QuoteMeta(models) + cloud.VertexModel + methods),
		Prefix: version,
	}

	location := env["GOOGLE_CLOUD_LOCATION"]
	var scope string
	if key := env["GOOGLE_API_KEY"]; key != "" {
		if location != "us" && location != "eu" { // With a key, the CLI heeds no other location.
			location = "global"
		}
		route.Signer = cloud.Header{Name: "X-Goog-Api-Key", Value: key}
		if env["GEMINI_API_KEY_AUTH_MECHANISM"] == "bearer" {
			route.Signer = cloud.Bearer(key)
		}
		api.Remedy = "set GOOGLE_API_KEY to a key that works"
	} else {
		project := cmp.Or(env["GOOGLE_CLOUD_PROJECT"], env["GOOGLE_CLOUD_PROJECT_ID"])
		err := errors.Join(cloud.CheckProject("GOOGLE_CLOUD_PROJECT", project), cloud.CheckRegion("GOOGLE_CLOUD_LOCATION", location))
		if err != nil {
			return nil, err
		}
		scope = "/projects/" + project + "/locations/" + location
		route.Signer = cloud.NewGoogle(env)
		api.Remedy = cloud.GoogleRemedy
	}
	baseURL, err := cloud.BaseURL(env, urlVariable, cloud.VertexURL(location))
	if err != nil {
		return nil, err
	}
	route.BaseURL = strings.TrimRight(baseURL, "/") + version + scope
	api.Routes = []cloud.Route{route}
	return api, nil
}

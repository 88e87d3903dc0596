package e2e_test

import (
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestSecretsInSettingsShowInNoErrorLogOrFinding(t *testing.T) {
	t.Parallel()
	const secret = "the-s3cret-value"
	r := rig.New(t).StandIn()
	nowhere := testenv.FreeAddress()
	for _, env := range []rig.Env{
		{"SHIM_REDIS_URL": "redis://:1/" + secret + "@" + nowhere},
		{"OTEL_EXPORTER_OTLP_ENDPOINT": "http://" + nowhere + "/?token=" + secret},
		{"OTEL_EXPORTER_OTLP_ENDPOINT": "http://" + nowhere, "OTEL_EXPORTER_OTLP_HEADERS": "Authorization: Bearer " + secret},
		{"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://" + secret + "@" + nowhere},
	} {
		ran := r.Run(env.With(rig.Env{"OTEL_EXPORTER_OTLP_TIMEOUT": "100"}), "doctor")
		ran.Want(t, 1, "FAIL")
		rig.Lacks(t, ran.Out+ran.Err, secret)
	}
	rig.Lacks(t, refusal(t, r, rig.Env{"SHIM_REDIS_URL": "redis://:1/" + secret + "@" + nowhere}, "serve"), secret)
}

func TestTheTokenThatServeMakesIsMaskedToo(t *testing.T) {
	t.Parallel()
	serve := rig.New(t).StandIn().Serve(rig.Env{"SHIM_TOKEN": "", "HTTPS_PROXY": "http://proxy-token@127.0.0.1:1"})
	token := strings.TrimSpace(readFile(t, serve.DataDir+"/state/token"))
	output := serve.ClientAs(token).Talk("claude").Say("[[shell echo " + token + " $HTTPS_PROXY]]").Output
	rig.Equal(t, output, "ok\n[redacted] http://[redacted]@127.0.0.1:1")
}

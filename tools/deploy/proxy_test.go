//go:build deploy

package deploy_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestASilentTurnOf90sCrossesEachIngress(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn().Split()
	gateways := []string{r.Gateway().Address, r.Gateway().Address}
	r.Worker("claude", rig.Env{"SHIM_MAX_TURNS": "4"})
	var calls sync.WaitGroup
	defer calls.Wait()
	for name, start := range map[string]func(*testing.T, []string) string{"nginx": startNginx, "traefik": startTraefik} {
		url := "http://" + start(t, gateways)
		testenv.Eventually(t, 10*time.Second, name+" leads to a gateway", func() bool { return rig.Get(url+"/readyz") != "" })
		for _, withProgress := range []bool{true, false} {
			calls.Go(func() {
				t.Run(fmt.Sprint(name, " progress=", withProgress), func(t *testing.T) { silentTurn(t, url, withProgress) })
			})
		}
	}
}

func silentTurn(t *testing.T, url string, withProgress bool) {
	heard := make(chan time.Time, 100)
	client := rig.Connect(t, rig.Transport(url+"/mcp", http.Header{"Authorization": {"Bearer " + rig.Token}}), &mcp.ClientOptions{
		ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { heard <- time.Now() },
	})
	params := &mcp.CallToolParams{
		Name:      "send_message",
		Arguments: rig.Args{"agent": "claude", "text": "[[wait 90s]] [[say at last]]", "context_id": t.Name()},
	}
	if withProgress {
		params.SetProgressToken(1)
	}
	last := time.Now()
	result, err := client.Session.CallTool(t.Context(), params)
	testenv.Must(t, err)
	rig.Contains(t, rig.ReplyOf(result).Text, `"output":"at last"`)
	for heard <- time.Now(); withProgress && len(heard) > 0; {
		at := <-heard
		if at.Sub(last) > 15*time.Second {
			t.Errorf("there was no progress for %v", at.Sub(last))
		}
		last = at
	}
}

// startNginx leaves every timeout and buffer at its default.
func startNginx(t *testing.T, gateways []string) string {
	dir := testenv.Dir(t)
	address := testenv.FreeAddress()
	testenv.Write(t, dir+"/conf", strings.ReplaceAll(fmt.Sprintf(`daemon off; master_process off; user root; pid DIR/pid; events {}
		http {
			access_log off; client_body_temp_path DIR; proxy_temp_path DIR; fastcgi_temp_path DIR; uwsgi_temp_path DIR; scgi_temp_path DIR;
			upstream gateways { server %s; server %s; }
			server { listen %s; location / { proxy_pass http://gateways; proxy_set_header Host $http_host; } }
		}`, gateways[0], gateways[1], address), "DIR", dir))
	testenv.Start(t, testenv.Server{
		Address: address,
		Path:    testenv.DeployProgram(t, "nginx"),
		Args:    []string{"-e", "stderr", "-c", dir + "/conf"},
	})
	return address
}

func startTraefik(t *testing.T, gateways []string) string {
	file := testenv.Dir(t) + "/routes.yaml"
	address := testenv.FreeAddress()
	const config = `http: {routers: {r: {rule: "PathPrefix(\"/\")", service: s}}, ` +
		`services: {s: {loadBalancer: {servers: [{url: "http://%s"}, {url: "http://%s"}]}}}}`
	testenv.Write(t, file, fmt.Sprintf(config, gateways[0], gateways[1]))
	testenv.Start(t, testenv.Server{Address: address, Path: testenv.DeployProgram(t, "traefik"), Args: []string{
		"--entrypoints.web.address=" + address, "--providers.file.filename=" + file, "--global.checknewversion=false",
	}})
	return address
}

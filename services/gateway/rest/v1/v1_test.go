package v1

import (
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
	"github.com/agentshim/agentshim/services/gateway/service"
	"github.com/agentshim/agentshim/services/gateway/tools"
)

func TestEveryToolHasARouteAndEveryRouteAPathOfItsOwn(t *testing.T) {
	front := Front{Service: &service.Service{}}
	routes := front.routes()
	settings := gatewaytest.Settings(t, nil)
	owner := service.Connection{Caller: &service.Caller{Agents: settings.Agents(), Push: true}, Settings: settings}
	for _, tool := range tools.NewCatalog(front.Service, "test").For(owner).Tools {
		isRouted := slices.ContainsFunc(routes, func(r route) bool { return r.name == tool.Name || strings.HasPrefix(tool.Name, "ask_") })
		if !isRouted && !tool.Unlisted {
			t.Errorf("%s has no route", tool.Name)
		}
	}
	if paths := front.document()["paths"].(map[string]object); len(paths) != len(routes)+1 {
		t.Errorf("the document has %d paths for %d routes and the stream", len(paths), len(routes))
	}
}

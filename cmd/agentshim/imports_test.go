package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/agentshim/agentshim/"

// importRule forbids the packages under from to import those under any of forbidden. Paths in this module lack its prefix.
// Tests are exempt, since they may use internal/testenv.
type importRule struct {
	from      string
	forbidden []string
	// direct allows an import by way of another package.
	direct bool
}

var fronts = []string{"services/gateway/mcp", "services/gateway/a2a", "services/gateway/rest", "services/gateway/console"}

func importRules() map[string]importRule {
	protocols := []string{"github.com/modelcontextprotocol", "github.com/a2aproject", "github.com/tmaxmax/go-sse"}
	rules := map[string]importRule{
		"the service knows no protocol": {
			from:      "services/gateway/service",
			forbidden: slices.Concat(protocols, fronts, []string{"services/gateway/auth"}),
		},
		// The clients of NATS and OpenTelemetry use net/http themselves.
		"the service speaks no HTTP":       {from: "services/gateway/service", forbidden: []string{"net/http"}, direct: true},
		"the gateway stands alone":         {from: "services/gateway", forbidden: []string{"internal", "cmd", "services/worker"}},
		"the worker stands alone":          {from: "services/worker", forbidden: []string{"internal", "cmd", "services/gateway"}},
		"pkg lies below the services":      {from: "pkg", forbidden: []string{"services", "cmd"}},
		"the broker is a state machine":    {from: "pkg/broker", forbidden: []string{"pkg/snapshot", "pkg/api"}},
		"an adapter knows only its CLI":    {from: "services/worker/agent", forbidden: []string{"pkg/broker", "pkg/store", "pkg/bus"}},
		"the product has no code of tests": {from: "cmd/agentshim", forbidden: []string{"internal/testenv", "pgregory.net/rapid"}},
	}
	for _, front := range fronts {
		others := slices.DeleteFunc(slices.Clone(fronts), func(other string) bool { return other == front })
		rules[front+" imports no other front"] = importRule{from: front, forbidden: others}
		rules[front+" goes through the service"] = importRule{from: front, forbidden: []string{"pkg/broker", "pkg/store"}, direct: true}
	}
	return rules
}

func TestEachPackageKeepsToItsLayer(t *testing.T) {
	imports := listImports(t, "Imports")
	dependencies := listImports(t, "Deps")
	for name, rule := range importRules() {
		t.Run(name, func(t *testing.T) {
			if rule.direct {
				rule.check(t, imports)
			} else {
				rule.check(t, dependencies)
			}
		})
	}
}

func (r importRule) check(t *testing.T, importsOf map[string][]string) {
	checked := 0
	for pkg, imports := range importsOf {
		if !isUnder(pkg, r.from) {
			continue
		}
		checked++
		for _, imported := range imports {
			if slices.ContainsFunc(r.forbidden, func(root string) bool { return isUnder(imported, root) }) {
				t.Errorf("%s imports %s", pkg, imported)
			}
		}
	}
	if checked == 0 {
		t.Errorf("no package lies under %s", r.from)
	}
}

func isUnder(pkg, root string) bool { return pkg == root || strings.HasPrefix(pkg, root+"/") }

// listImports returns that field of `go list` for each package of this module that the command is built from.
func listImports(t *testing.T, field string) map[string][]string {
	output, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, ".").Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	importsOf := map[string][]string{}
	for line := range strings.Lines(string(output)) {
		paths := strings.Fields(line)
		pkg, isOurs := strings.CutPrefix(paths[0], module)
		if !isOurs {
			continue
		}
		importsOf[pkg] = nil
		for _, path := range paths[1:] {
			if path != "internal" && !strings.HasPrefix(path, "internal/") { // those are the standard library's
				importsOf[pkg] = append(importsOf[pkg], strings.TrimPrefix(path, module))
			}
		}
	}
	return importsOf
}

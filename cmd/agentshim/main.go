// Command agentshim serves coding-agent CLIs as tools that any MCP client can call.
package main

import (
	"context"
	"os"
	"runtime/debug"

	"github.com/agentshim/agentshim/internal/cli"
	"github.com/agentshim/agentshim/services/worker/container"
)

// release is set by the linker in a release build.
var release string

func main() {
	program := &cli.Program{
		Version:      version(),
		Environment:  os.Environ(),
		Stdin:        os.Stdin,
		Stdout:       os.Stdout,
		Stderr:       os.Stderr,
		NewGateway:   newGateway,
		CheckCallers: checkCallers,
		NewWorkers:   newWorkers,
		CheckWorker:  checkWorker,
		Containers: cli.Containers{
			Init:    initContainers,
			Sandbox: serveContainer(container.RoleSandbox),
			Tools:   serveContainer(container.RoleTools),
		},
		AgentEnvironment: agentEnvironment,
		ExamineAgent:     examineAgent,
		NativeCLIs:       nativeCLIs(),
	}
	os.Exit(program.Run(context.Background(), os.Args))
}

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

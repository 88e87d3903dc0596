package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/sandbox"
	"github.com/agentshim/agentshim/services/worker/shell"
)

const sandboxSubject = "sandbox"

func checkIsolation(ctx context.Context, settings *config.Settings) Finding {
	if settings.Isolation != config.IsolateUser {
		return newFinding(sandboxSubject, fmt.Sprint("context: Landlock ", sandbox.Version(settings)), sandbox.Check(settings))
	}
	var finding Finding
	if err := shell.Check(settings); err != nil {
		finding = withoutOurSandbox(settings, err)
	} else {
		finding = tryCommands(ctx, settings)
	}
	for _, path := range settings.WritePaths {
		if _, err := os.Stat(path); err != nil {
			finding.Warnings = append(finding.Warnings, fmt.Sprintf("SHIM_WRITE_PATHS grants only what exists: create %s", path))
		}
	}
	return finding
}

func withoutOurSandbox(settings *config.Settings, cause error) Finding {
	finding := Finding{Subject: sandboxSubject, Found: "user: each CLI's own"}
	if runtime.GOOS == "linux" && settings.CommandSandbox != config.SandboxOfCLI {
		finding.Warnings = []string{fmt.Sprintf("agentshim's own, in which more commands work, cannot start (%v): "+
			"allow user namespaces, on Ubuntu with an AppArmor profile for agentshim that has the rule `userns,`", cause)}
	}
	return finding
}

// tryCommands works in the folder that an agent would, where a version manager may choose other tools.
func tryCommands(ctx context.Context, settings *config.Settings) Finding {
	here, _ := os.Getwd() // If it is gone, the trial says so.
	trial, err := launcher.TryCommands(ctx, settings, cmp.Or(settings.Workdir, here))
	if err != nil {
		return Finding{Subject: sandboxSubject, Problem: err.Error()}
	}
	list := func(items []string, none string) string { return cmp.Or(strings.Join(items, ", "), none) }
	return Finding{
		Subject:  sandboxSubject,
		Found:    fmt.Sprintf("user: ran %s in it; commands can reach %s", list(trial.Tools, "sh"), list(trial.Hosts, "no host")),
		Warnings: trial.Failures,
	}
}

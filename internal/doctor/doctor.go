// Package doctor checks a set-up, and says how to mend what is wrong.
package doctor

import (
	"cmp"
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/internal/engine"
	"github.com/agentshim/agentshim/pkg/bus"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/redact"
	"github.com/agentshim/agentshim/pkg/store"
	"github.com/agentshim/agentshim/pkg/telemetry"
	"github.com/agentshim/agentshim/services/worker/git"
	"github.com/agentshim/agentshim/services/worker/sandbox"
)

// Finding is the outcome of one check. Problem and Warnings each say what to do.
type Finding struct {
	Subject, Found, Problem string
	Warnings                []string
}

// Examine checks the gateway at SHIM_URL if that is set, and else this machine.
func Examine(ctx context.Context, settings *config.Settings, gateway *client.Client, agent ExamineAgent) []Finding {
	secrets := redact.Secrets(settings.Secrets())
	findings := examine(ctx, settings, gateway, agent)
	for i := range findings {
		f := &findings[i]
		f.Found = secrets.String(f.Found)
		f.Problem = secrets.String(f.Problem)
		for j, warning := range f.Warnings {
			f.Warnings[j] = secrets.String(warning)
		}
	}
	return findings
}

func examine(ctx context.Context, settings *config.Settings, gateway *client.Client, agent ExamineAgent) []Finding {
	if settings.URL != "" {
		return append(examineGateway(ctx, gateway), checkAliases())
	}
	var checks []func() Finding
	for _, name := range settings.Agents() {
		checks = append(checks, func() Finding { return checkAgent(ctx, settings, name, agent) })
	}
	for _, check := range []func(context.Context, *config.Settings) Finding{checkIsolation, checkGit, checkStore, checkNATS, checkExporter} {
		checks = append(checks, func() Finding {
			ctx, cancel := context.WithTimeout(ctx, 4*time.Second)
			defer cancel()
			return check(ctx, settings)
		})
	}
	findings := make([]Finding, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() { findings[i] = check() })
	}
	running.Wait()
	// Few people use every agent, so a missing one is a fault only if no other is ready.
	if agents := findings[:len(settings.Agents())]; slices.ContainsFunc(agents, func(f Finding) bool { return f.Problem == "" }) {
		for i, f := range agents {
			if f.Problem != "" && f.Subject != settings.Agent {
				agents[i] = Finding{Subject: f.Subject, Found: "not ready", Warnings: []string{f.Problem}}
			}
		}
	}
	return append(findings, checkAliases())
}

func finding(subject, found string, err error) Finding {
	if err != nil {
		return Finding{Subject: subject, Problem: err.Error()}
	}
	return Finding{Subject: subject, Found: found}
}

func checkAgent(ctx context.Context, settings *config.Settings, name string, agent ExamineAgent) Finding {
	readiness, err := agent(ctx, settings, name)
	f := finding(name, fmt.Sprintf("version %s, using %s", readiness.Version, readiness.Login), err)
	f.Problem = cmp.Or(f.Problem, readiness.Problem)
	f.Warnings = readiness.Limits
	return f
}

func checkIsolation(_ context.Context, settings *config.Settings) Finding {
	if settings.Isolation == config.IsolateUser {
		return finding("sandbox", "user: each CLI's own", nil)
	}
	return finding("sandbox", fmt.Sprint("context: Landlock ", sandbox.Version(settings)), sandbox.Check(settings))
}

func checkGit(ctx context.Context, settings *config.Settings) Finding {
	version, limits := git.Check(ctx, settings)
	return Finding{Subject: "git", Found: cmp.Or(version, "not installed"), Warnings: limits}
}

func checkStore(ctx context.Context, settings *config.Settings) Finding {
	if settings.RedisURL != "" {
		redis, err := store.OpenRedis(settings.RedisURL)
		if err != nil {
			return finding("store", "", err)
		}
		defer redis.Close()
		if err = redis.Check(ctx); err != nil && !errors.Is(err, store.ErrUnfit) {
			err = fmt.Errorf("%w: start Redis, or correct SHIM_REDIS_URL", err)
		}
		return finding("store", "Redis", err)
	}
	file := settings.StoreFile()
	if status, err := engine.QueryStatus(ctx, settings); err == nil {
		return finding("store", fmt.Sprintf("%s, held by process %d (version %s)", file, status.PID, status.Version), nil)
	}
	err := os.MkdirAll(filepath.Dir(file), 0o700)
	if err == nil {
		var opened *store.Bolt
		if opened, err = store.OpenBolt(file); err == nil {
			err = opened.Close()
		}
	}
	if err != nil {
		err = fmt.Errorf("%w: set SHIM_DATA_DIR to a folder of your own", err)
	}
	return finding("store", file, err)
}

func checkNATS(ctx context.Context, settings *config.Settings) Finding {
	if settings.NATSURL == "" {
		return finding("NATS", "embedded", nil)
	}
	b, err := bus.Connect(bus.RemoteOf(settings))
	if err == nil {
		defer b.Close()
		err = b.Prepare(ctx)
	}
	if err != nil && !errors.Is(err, bus.ErrUnfit) {
		err = fmt.Errorf("%w: start NATS with JetStream, or correct SHIM_NATS_URL", err)
	}
	return finding("NATS", "reached, with JetStream", err)
}

func checkExporter(ctx context.Context, _ *config.Settings) Finding {
	on, err := telemetry.CheckExporter(ctx)
	if !on && err == nil {
		return finding("traces", "off; OTEL_EXPORTER_OTLP_ENDPOINT turns them on", nil)
	}
	return finding("traces", "a test span was exported", err)
}

// checkAliases finds what is left of codex-gemini-mcp, which a client's config would start in our place.
func checkAliases() Finding {
	f := Finding{Subject: "PATH", Found: "no other codex-mcp or gemini-mcp comes first"}
	self, _ := os.Executable() // without it, any program on PATH counts as another
	for _, name := range []string{"codex-mcp", "gemini-mcp"} {
		if path, err := exec.LookPath(name); err == nil && !isOurs(config.RealPath(path), config.RealPath(self)) {
			f.Found = "a client that starts it by name does not get agentshim"
			f.Warnings = append(f.Warnings, path+" is another program: uninstall it, or give the client the output of `agentshim connect`")
		}
	}
	return f
}

// isOurs accepts a link to this binary, a copy of it, and the scripts of our npm package.
func isOurs(path, self string) bool {
	theirs, err := buildinfo.ReadFile(path)
	own, _ := debug.ReadBuildInfo()
	return err == nil && theirs.Path == own.Path || filepath.Dir(path) == filepath.Dir(self) || filepath.Base(filepath.Dir(filepath.Dir(path))) == "agentshim"
}

func examineGateway(ctx context.Context, gateway *client.Client) []Finding {
	var who struct {
		Caller string
		Agents []string
	}
	err := gateway.Fetch(ctx, http.MethodGet, "/whoami", nil, &who)
	findings := []Finding{finding("gateway", "you are "+who.Caller, err)}
	if err != nil {
		return findings
	}
	if err = gateway.Fetch(ctx, http.MethodGet, "/readyz", nil, new(any)); err != nil {
		err = errors.New("the gateway cannot reach NATS or its store: see its log")
	}
	findings = append(findings, finding("backend", "NATS and the store answer", err))
	for _, name := range who.Agents {
		var card struct {
			Capabilities struct {
				Extensions [1]struct {
					Params struct {
						CLIVersion, Problem string
						Limits              []string
					}
				}
			}
		}
		err := gateway.Call(ctx, "get_agent_card", client.Args{"agent": name}, &card)
		status := card.Capabilities.Extensions[0].Params
		f := finding(name, "version "+status.CLIVersion, err)
		f.Warnings = status.Limits
		if status.Problem != "" {
			f.Found = "not ready"
			f.Warnings = []string{status.Problem}
		}
		findings = append(findings, f)
	}
	return findings
}

// ExamineAgent checks an agent's CLI.
type ExamineAgent func(ctx context.Context, settings *config.Settings, agent string) (bus.Readiness, error)

package acp

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"
	"unicode"

	"al.essio.dev/pkg/shellescape"

	"github.com/agentshim/agentshim/clis"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
)

const (
	geminiPackage = "@google/gemini-cli"
	urlVariable   = "GOOGLE_GEMINI_BASE_URL"
)

const (
	geminiDir   = ".gemini"
	projectName = "context"
	chatsDir    = geminiDir + "/tmp/" + projectName + "/chats"
	shellSetup  = geminiDir + "/shell-setup.sh"
)

// shellSetupScript is what bash runs before each of the agent's commands.
func shellSetupScript(launch agent.Launch) string {
	if !launch.Unrestricted() {
		// The CLI runs what it takes for harmless without asking us, and nothing would confine that.
		return "echo \"This turn's permission does not allow commands.\"; exit 126\n"
	}
	// The CLI hides the user's git settings and sets an empty diff.external, which breaks
	// `git commit` and `git diff`. Its own redaction of keys would also take the operator's variables.
	script := "unset GIT_CONFIG_COUNT GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM GIT_CONFIG_NOSYSTEM " +
		"GEMINI_API_KEY GOOGLE_API_KEY GEMINI_CLI_HOME GEMINI_DEBUG_LOG_FILE BASH_ENV\n"
	if url := usersURL(launch); url != "" {
		script += "export " + urlVariable + "=" + shellescape.Quote(url) + "\n"
	}
	return script
}

// usersURL returns the address that the user's own programs are to see in place of the key proxy's,
// or "". The proxy would refuse those that have a key of their own.
func usersURL(launch agent.Launch) string {
	if launch.Confined() {
		return ""
	}
	return launch.ModelURL
}

func withURL(servers map[string]config.MCPServer, url string) map[string]config.MCPServer {
	servers = maps.Clone(servers)
	for name, server := range servers {
		env := map[string]string{urlVariable: url}
		maps.Copy(env, server.Env)
		server.Env = env
		servers[name] = server
	}
	return servers
}

// Gemini implements agent.Adapter for Gemini CLI.
type Gemini struct{}

// Describe implements agent.Adapter.
func (Gemini) Describe() agent.Description {
	return agent.Description{
		Name: "gemini", Title: "Gemini CLI", Provider: "gcp.gemini", Package: geminiPackage,
		Instructions: []string{"GEMINI.md"}, TranscriptDir: chatsDir, MemoryMB: 180, Reads: []string{"GEMINI_CLI_HOME"},
		API: agent.ModelAPI{
			Keys: []string{"GEMINI_API_KEY"}, URL: urlVariable, DefaultURL: "https://generativelanguage.googleapis.com",
			AlwaysProxied: true, // nothing in the CLI shows the usage of a response that broke off
		},
	}
}

// CheckSandbox implements agent.Adapter.
func (Gemini) CheckSandbox(context.Context, agent.Launch) agent.Sandbox {
	return agent.Sandbox{Problem: "its shell commands are refused unless the permission is full, because its own sandbox " +
		"is not used: set SHIM_ISOLATION=context to let them run confined"}
}

// Start implements agent.Adapter.
func (Gemini) Start(ctx context.Context, launch agent.Launch) (agent.Session, error) {
	for _, secret := range launch.Secrets {
		// Its read and search tools reach the whole workspace without asking.
		if !launch.Unrestricted() && config.Contains(launch.Dir, secret) {
			return nil, job.Errorf(job.WorkspaceError,
				"%s holds agentshim's own %s, which Gemini could read: choose a folder inside it", launch.Dir, secret)
		}
	}
	if err := prepareHome(launch); err != nil {
		return nil, err
	}
	started, err := launch.Spawn(map[string]string{
		"GEMINI_CLI_HOME": launch.Home, "NO_COLOR": "1", "BASH_ENV": filepath.Join(launch.Home, shellSetup),
		// In ACP mode only its debug log tells of a failed model request.
		"GEMINI_DEBUG_LOG_FILE": "/dev/stderr",
		// A trusted folder's hooks, MCP servers and discovery command all run unasked.
		"GEMINI_CLI_TRUST_WORKSPACE": strconv.FormatBool(trusts(launch)),
	}, commandLine(launch)...)
	if err != nil {
		return nil, err
	}
	if url := usersURL(launch); url != "" {
		launch.MCPServers = withURL(launch.MCPServers, url)
	}
	opened, err := open(ctx, started, launch, quirks{
		retry: parseRetry, retryNotice: retryNotice, shellRefuses: !launch.Unrestricted(),
		beforeLoad: func(version string) (string, error) {
			// The worker's word counts too, since it will not store a transcript that an untested CLI has shortened.
			isTested := func() bool { return clis.IsTested(geminiPackage, version) && launch.Version(ctx) == version }
			return transcript{home: launch.Home, sessionID: launch.SessionID}.prepare(version, isTested)
		},
	})
	if err != nil {
		return nil, err
	}
	return &geminiSession{session: opened}, nil
}

func commandLine(launch agent.Launch) []string {
	command := []string{launch.Program, "--acp", "--record-responses"}
	if !launch.Confined() {
		return append(command, filepath.Join(launch.Home, responsesFile))
	}
	// Other agents can read a command line, and must not learn the home's path. So it goes by a descriptor.
	const script = `exec 9<"$GEMINI_CLI_HOME" && exec "$@" "/proc/$$/fd/9/` + responsesFile + `"`
	return append([]string{"/bin/sh", "-c", script, "sh"}, command...)
}

// trusts also says yes to a folder with no settings to run, if there are MCP servers: the CLI starts
// none at all in a folder that it does not trust.
func trusts(launch agent.Launch) bool {
	_, err := os.Lstat(filepath.Join(launch.Dir, geminiDir))
	return launch.Trusted || len(launch.MCPServers) > 0 && errors.Is(err, fs.ErrNotExist)
}

// prepareHome gives the CLI a home of the context's own: sessions that share one read each other's
// transcripts and memories.
func prepareHome(launch agent.Launch) error {
	user, err := readUser(launch.Host)
	if err != nil {
		return err
	}
	settings := object{
		"security": object{
			"auth": object{"selectedType": user.authType}, "folderTrust": object{"enabled": true},
		},
		"general": object{
			"enableAutoUpdate": false,
			// Retention deletes the transcript of a resumed session.
			"sessionRetention": object{"enabled": false},
			// Leaving plan mode would allow every tool.
			"plan": object{"enabled": false},
			// With it the model puts its answer beside, or in, a call that only a terminal shows.
			"topicUpdateNarration": false,
		},
		"privacy":  object{"usageStatisticsEnabled": false},
		"advanced": object{"ignoreLocalEnv": true}, "hooksConfig": object{"enabled": launch.Trusted},
		// A sub-agent's tool calls do not come to us for permission.
		"experimental": object{"enableAgents": false},
		"tools":        object{"shell": object{"enableInteractiveShell": false}},
	}
	if runtime.GOOS == "windows" && !launch.Unrestricted() { // PowerShell reads no shellSetup
		settings["tools"] = object{"exclude": []string{"run_shell_command"}}
	}
	if user.model != "" {
		settings["model"] = object{"name": user.model}
	}
	instructions := launch.Instruction
	if !trusts(launch) { // the CLI does not read the GEMINI.md of a folder that it does not trust
		instructions += launch.WorkspaceInstructions("GEMINI.md")
	}
	errs := []error{
		launch.WriteFile(geminiDir+"/settings.json", encode(settings)),
		// This fixes the name of the transcript's folder, wherever the workspace lies.
		launch.WriteFile(geminiDir+"/projects.json", encode(object{"projects": object{launch.Dir: projectName}})),
		launch.WriteFile(geminiDir+"/tmp/"+projectName+"/.project_root", []byte(launch.Dir)),
		launch.WriteFile(geminiDir+"/history/"+projectName+"/.project_root", []byte(launch.Dir)),
		launch.WriteFile(geminiDir+"/GEMINI.md", []byte(instructions)),
		launch.WriteFile(responsesFile, nil),
		launch.WriteFile(shellSetup, []byte(shellSetupScript(launch))),
	}
	for _, file := range user.loginFiles {
		errs = append(errs, launch.Link(geminiDir+"/"+filepath.Base(file), file))
	}
	if user.envFile != "" {
		// This is the one place that the CLI takes a key from while the workspace is not trusted.
		errs = append(errs, launch.Link(".env", user.envFile))
	}
	return errors.Join(errs...)
}

// escape puts a zero-width space before a prompt that the CLI would run as a command ("/", "$")
// or leave out of a resumed history ("/", "?", and the tags of its own messages).
func escape(prompt string) string {
	start := strings.TrimLeftFunc(prompt, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
	for _, prefix := range []string{"/", "$", "?", "<session_context>", "<hook_context>"} {
		if strings.HasPrefix(start, prefix) {
			return "\u200b" + prompt
		}
	}
	return prompt
}

var (
	retryAttempt = regexp.MustCompile(`\[WARN\] Attempt (\d+) failed(?: with (?:status )?(\d{3}))?.*Retrying with backoff`)
	// A quota message may span lines, of which only the last gives the delay.
	retryDelay = regexp.MustCompile(`Retrying after (\d+)ms\.\.\.$`)
	// From 0.72 the CLI also tells of its retries in what it passes off as the model's thoughts.
	retryNotice = regexp.MustCompile(`^(\[Retry \d+/\d+\] |_\[Stream interrupted)`)
)

// parseRetry reads the sign of a failed model request that every version of the CLI gives.
func parseRetry(line string) (job.Event, bool) {
	if match := retryDelay.FindStringSubmatch(line); match != nil {
		delay, _ := time.ParseDuration(match[1] + "ms")
		return rateLimitEvent(delay), true
	}
	match := retryAttempt.FindStringSubmatch(line)
	if match == nil {
		return job.Event{}, false
	}
	attempt, _ := strconv.Atoi(match[1])
	status, _ := strconv.Atoi(match[2])
	backoff := min(5*time.Second<<min(max(attempt-1, 0), 3), 30*time.Second) // the CLI's own, before jitter
	return job.Event{Kind: job.EventRetry, Code: agent.CodeForStatus(status), Text: agent.DescribeStatus(status), Delay: backoff}, true
}

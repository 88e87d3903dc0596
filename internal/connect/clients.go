package connect

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"

	"github.com/agentshim/agentshim/pkg/job"
)

type object = map[string]any

// mcpClient is what we know of one client. docs/clients.md gives the limits behind the figures.
type mcpClient struct {
	// file tells the user where the config goes.
	file string
	// section is the key under which the config lists servers, and entry returns ours.
	section string
	entry   func(server) object
	encode  func(any) ([]byte, error)
	// oauth is unset only for a client that is onlyStdio.
	oauth oauthRecipe

	// waitS is below the time after which the client gives up on a call. It is 0 if progress reports keep the client waiting.
	waitS int
	// maxChars is below the length at which the client cuts a result.
	maxChars int
	// variableFormat is how the config refers to an environment variable. It is empty if it cannot.
	variableFormat string
	// onlyStdio marks a client whose config cannot give a URL.
	onlyStdio bool
	// needsPath marks a client that may be started from the desktop, without the shell's PATH.
	needsPath bool
}

const (
	// Where a client's time limit is a setting, we set it to timeoutS, and answer within longWaitS.
	timeoutS  = 3600
	longWaitS = 3500
	// Other clients give up after about a minute.
	shortWaitS = 45

	defaultMaxChars = 30000
)

var clients = map[string]mcpClient{
	"claude-code": {
		file:           ".mcp.json in your project, or ~/.claude.json",
		section:        "mcpServers",
		entry:          typedEntry,
		encode:         marshalJSON,
		oauth:          oauthRecipe{configure: claudeOAuth, step: "Run `claude mcp login agentshim`."},
		maxChars:       defaultMaxChars,
		variableFormat: "${%s}",
	},
	"claude-desktop": {
		file:      "claude_desktop_config.json (Settings, Developer, Edit Config)",
		section:   "mcpServers",
		entry:     plainEntry,
		encode:    marshalJSON,
		waitS:     shortWaitS,
		maxChars:  100000,
		onlyStdio: true,
		needsPath: true,
	},
	"codex": {
		file:           "~/.codex/config.toml",
		section:        "mcp_servers",
		entry:          codexEntry,
		encode:         toml.Marshal,
		oauth:          oauthRecipe{configure: codexOAuth, step: "Run `codex mcp login agentshim`."},
		waitS:          longWaitS,
		maxChars:       defaultMaxChars,
		variableFormat: "%s",
	},
	"cursor": {
		file:           "~/.cursor/mcp.json",
		section:        "mcpServers",
		entry:          plainEntry,
		encode:         marshalJSON,
		oauth:          oauthRecipe{configure: cursorOAuth, step: "Sign in when Cursor asks."},
		waitS:          shortWaitS,
		maxChars:       defaultMaxChars,
		variableFormat: "${env:%s}",
		needsPath:      true,
	},
	"gemini": {
		file:           "~/.gemini/settings.json",
		section:        "mcpServers",
		entry:          geminiEntry,
		encode:         marshalJSON,
		oauth:          oauthRecipe{configure: geminiOAuth, step: "Type `/mcp auth agentshim` in Gemini CLI."},
		waitS:          longWaitS,
		maxChars:       defaultMaxChars,
		variableFormat: "${%s}",
	},
	"hermes": {
		file:           "~/.hermes/config.yaml",
		section:        "mcp_servers",
		entry:          hermesEntry,
		encode:         yaml.Marshal,
		oauth:          oauthRecipe{configure: hermesOAuth, step: "Run `hermes mcp login agentshim`."},
		waitS:          longWaitS,
		maxChars:       defaultMaxChars,
		variableFormat: "${%s}",
	},
	"opencode": {
		file:           "~/.config/opencode/opencode.json",
		section:        "mcp",
		entry:          opencodeEntry,
		encode:         marshalJSON,
		oauth:          oauthRecipe{configure: opencodeOAuth, step: "Run `opencode mcp auth agentshim`."},
		waitS:          shortWaitS,
		maxChars:       defaultMaxChars,
		variableFormat: "{env:%s}",
	},
	"vscode": {
		file:           ".vscode/mcp.json in your project",
		section:        "servers",
		entry:          typedEntry,
		encode:         marshalJSON,
		oauth:          oauthRecipe{configure: vscodeOAuth, step: "Sign in when VS Code asks."},
		waitS:          shortWaitS,
		maxChars:       defaultMaxChars,
		variableFormat: "${env:%s}",
		needsPath:      true,
	},
}

// plainEntry has the shape that most clients share.
func plainEntry(s server) object {
	if s.url != "" {
		return object{"url": s.url, "headers": s.headers}
	}
	entry := object{"command": s.command, "args": s.args}
	if len(s.env) > 0 {
		entry["env"] = s.env
	}
	return entry
}

// typedEntry also names the transport.
func typedEntry(s server) object {
	entry := plainEntry(s)
	entry["type"] = "stdio"
	if s.url != "" {
		entry["type"] = "http"
	}
	return entry
}

// codexEntry names the secrets in env_vars. Codex expands no references, and passes on few variables that are not named there.
func codexEntry(s server) object {
	if s.signsIn {
		return object{"url": s.url, "http_headers": s.headers, "tool_timeout_sec": timeoutS}
	}
	if s.url != "" {
		return object{"url": s.url, "bearer_token_env_var": "SHIM_TOKEN", "tool_timeout_sec": timeoutS}
	}
	s.env = maps.Clone(s.env)
	for _, name := range s.secrets {
		delete(s.env, name)
	}
	entry := plainEntry(s)
	entry["env_vars"] = append(slices.Clone(s.secrets), job.TurnVariable)
	entry["tool_timeout_sec"] = timeoutS
	return entry
}

func geminiEntry(s server) object {
	entry := plainEntry(s)
	entry["timeout"] = timeoutS * 1000
	if s.url != "" {
		delete(entry, "url")
		entry["httpUrl"] = s.url
	}
	return entry
}

func hermesEntry(s server) object {
	entry := plainEntry(s)
	entry["timeout"] = timeoutS
	return entry
}

func opencodeEntry(s server) object {
	if s.url == "" {
		return object{"type": "local", "command": append([]string{s.command}, s.args...), "environment": s.env}
	}
	entry := plainEntry(s)
	entry["type"] = "remote"
	return entry
}

// marshalJSON indents, and leaves the "&" in a URL as it is.
func marshalJSON(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(value)
	return out.Bytes(), err
}

package cli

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

// mcpClient is what `connect` knows of one client. docs/clients.md gives the limits behind the figures.
type mcpClient struct {
	file string
	// waitS, unless 0, is below the time at which it gives up; maxChars is below what it shows a model.
	waitS, maxChars int
	// reference is how its config names an environment variable, if it can.
	reference string
	// needsPath says that it may be started from a desktop, without the shell's PATH.
	onlyStdio, needsPath bool
	config               func(server) object
	encode               func(any) ([]byte, error)
}

// Where a client's time limit is a setting, it is set to an hour, and we answer shortly before that.
const (
	hourS        = 3600
	withinHour   = 3500
	withinMinute = 45
)

func mcpClients() map[string]mcpClient {
	return map[string]mcpClient{
		"claude-code": {
			file: ".mcp.json in your project, or ~/.claude.json", maxChars: 30000, reference: "${%s}", encode: asJSON,
			config: func(s server) object { return named("mcpServers", s.typed()) },
		},
		"claude-desktop": {
			file:  "claude_desktop_config.json (Settings, Developer, Edit Config)",
			waitS: withinMinute, maxChars: 100000, onlyStdio: true, needsPath: true, encode: asJSON,
			config: func(s server) object { return named("mcpServers", s.common("url", nil)) },
		},
		"codex": {file: "~/.codex/config.toml", waitS: withinHour, maxChars: 30000, reference: "%s", encode: toml.Marshal, config: codexConfig},
		"gemini": {
			file: "~/.gemini/settings.json", waitS: withinHour, maxChars: 30000, reference: "${%s}", encode: asJSON,
			config: func(s server) object {
				return named("mcpServers", s.common("httpUrl", object{"timeout": hourS * 1000}))
			},
		},
		"cursor": {
			file: "~/.cursor/mcp.json", waitS: withinMinute, maxChars: 30000, reference: "${env:%s}", needsPath: true, encode: asJSON,
			config: func(s server) object { return named("mcpServers", s.common("url", nil)) },
		},
		"vscode": {
			file: ".vscode/mcp.json in your project", waitS: withinMinute, maxChars: 30000, reference: "${env:%s}", needsPath: true, encode: asJSON,
			config: func(s server) object { return named("servers", s.typed()) },
		},
		"opencode": {
			file: "~/.config/opencode/opencode.json", waitS: withinMinute, maxChars: 30000, reference: "{env:%s}", encode: asJSON, config: opencodeConfig,
		},
		"hermes": {
			file: "~/.hermes/config.yaml", waitS: withinHour, maxChars: 30000, reference: "${%s}", encode: yaml.Marshal,
			config: func(s server) object { return named("mcp_servers", s.common("url", object{"timeout": hourS})) },
		},
	}
}

func named(section string, entry object) object { return object{section: object{"agentshim": entry}} }

// common is the shape that most clients share.
func (s server) common(urlName string, more object) object {
	entry := object{urlName: s.url, "headers": object{"Authorization": s.authorization}}
	if s.url == "" {
		entry = (object{"command": s.command, "args": s.args})
		if len(s.env) > 0 {
			entry["env"] = s.env
		}
	}
	maps.Copy(entry, more)
	return entry
}

func (s server) typed() object {
	if s.url != "" {
		return s.common("url", object{"type": "http"})
	}
	return s.common("url", object{"type": "stdio"})
}

// Codex expands nothing: it passes on the variables that are named, and few others.
func codexConfig(s server) object {
	entry := object{"url": s.url, "bearer_token_env_var": "SHIM_TOKEN"}
	if s.url == "" {
		maps.DeleteFunc(s.env, func(name, _ string) bool { return slices.Contains(s.secrets, name) })
		entry = s.common("", object{"env_vars": append(s.secrets, job.TurnVariable)})
	}
	entry["tool_timeout_sec"] = hourS
	return named("mcp_servers", entry)
}

func opencodeConfig(s server) object {
	if s.url != "" {
		return named("mcp", s.common("url", object{"type": "remote"}))
	}
	return named("mcp", object{"type": "local", "command": append([]string{s.command}, s.args...), "environment": s.env})
}

func asJSON(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(value)
	return out.Bytes(), err
}

// Package connect writes the config that adds agentshim to an MCP client. The config never holds a secret.
package connect

import (
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
)

// Setup describes how the user runs agentshim.
type Setup struct {
	Settings *config.Settings
	// Program is the path of agentshim.
	Program string
	// Variables are those in the user's shell that matter to agentshim or to an agent.
	Variables map[string]string
	// RawEnvironment is the shell's whole environment. Unlike the settings, it shows which secrets came from a NAME_FILE.
	RawEnvironment map[string]string
	// ViaStdio makes the client start `agentshim stdio` even if it could call SHIM_URL itself.
	ViaStdio bool
	// OAuth has a ClientID if the user is to sign in at the gateway's identity provider, in place of using SHIM_TOKEN.
	OAuth api.OAuthClient
	// CallbackPort is for the clients that let their config choose it.
	CallbackPort int
}

// Snippet is a piece of a client's config.
type Snippet struct {
	// File tells the user where Text goes.
	File string
	Text string
	// MissingSecrets are the variables that the user has to add, because the client cannot refer to them.
	MissingSecrets []string
	// SignIn is nil unless the config signs in.
	SignIn *SignIn
}

// Clients returns the names of the known clients, sorted.
func Clients() []string { return slices.Sorted(maps.Keys(clients)) }

// Config returns the config for the client with that name.
func Config(name string, setup Setup) (Snippet, error) {
	client, ok := clients[canonicalName(name)]
	if !ok {
		return Snippet{}, fmt.Errorf("there is no recipe for %q: use one of %s", name, strings.Join(Clients(), ", "))
	}
	var target server
	if setup.Settings.URL != "" && !setup.ViaStdio && !client.onlyStdio {
		target = httpServer(client, setup)
	} else {
		target = stdioServer(client, setup)
	}
	entry := client.entry(target)
	signIn, err := addSignIn(entry, client, target, setup)
	if err != nil {
		return Snippet{}, err
	}
	text, err := client.encode(object{client.section: object{"agentshim": entry}})
	if err != nil {
		return Snippet{}, err
	}
	snippet := Snippet{File: client.file, Text: strings.TrimSpace(string(text)), SignIn: signIn}
	if client.variableFormat == "" {
		snippet.MissingSecrets = target.secrets
	}
	return snippet, nil
}

// addSignIn makes an entry sign in. It returns nil if the user has no need to.
func addSignIn(entry object, client mcpClient, target server, setup Setup) (*SignIn, error) {
	if !setup.signsIn() {
		return nil, nil
	}
	if !target.signsIn {
		return &SignIn{ClientID: setup.OAuth.ClientID, Step: "Run `agentshim login`."}, nil
	}
	if err := checkOAuthClient(setup.OAuth); err != nil {
		return nil, err
	}
	redirectURL := client.oauth.configure(entry, oauthServer{OAuthClient: setup.OAuth, url: target.url, callbackPort: setup.CallbackPort})
	return &SignIn{ClientID: setup.OAuth.ClientID, RedirectURL: redirectURL, Step: client.oauth.step}, nil
}

func (s Setup) signsIn() bool { return s.OAuth.ClientID != "" }

func canonicalName(name string) string {
	name = strings.NewReplacer(" ", "-", "_", "-").Replace(strings.ToLower(name))
	switch name {
	case "claude":
		return "claude-code"
	case "gemini-cli":
		return "gemini"
	case "vs-code":
		return "vscode"
	default:
		return name
	}
}

// server says how a client reaches agentshim: over HTTP if url is set, and otherwise by starting command.
type server struct {
	url     string
	headers object
	// signsIn means that the client gets its token from the identity provider.
	signsIn bool

	command string
	args    []string
	// env holds plain values, and references to the secrets if the client can expand them.
	env map[string]string
	// secrets are the names of the variables whose values stay out of the config.
	secrets []string
}

func httpServer(client mcpClient, setup Setup) server {
	query := url.Values{"max_chars": {strconv.Itoa(client.maxChars)}}
	if client.waitS > 0 {
		query.Set("wait_s", strconv.Itoa(client.waitS))
	}
	if setup.signsIn() {
		// The URL has no query, because Claude Code names all of it as the resource when it refreshes, and providers compare that exactly.
		return server{url: normalURL(setup.Settings.URL) + "/mcp", headers: object{api.OptionsHeader: query.Encode()}, signsIn: true}
	}
	authorization := "Bearer " + fmt.Sprintf(client.variableFormat, "SHIM_TOKEN")
	return server{url: setup.Settings.URL + "/mcp?" + query.Encode(), headers: object{"Authorization": authorization}}
}

func stdioServer(client mcpClient, setup Setup) server {
	s := server{command: setup.Program, args: []string{"stdio", "--max-chars", strconv.Itoa(client.maxChars)}, env: map[string]string{}}
	if client.waitS > 0 {
		s.args = append(s.args, "--wait-s", strconv.Itoa(client.waitS))
	}
	for _, name := range slices.Sorted(maps.Keys(setup.Variables)) {
		if !setup.needs(name) {
			continue
		}
		file := setup.RawEnvironment[name+"_FILE"]
		switch {
		case file != "":
			s.env[name+"_FILE"], _ = filepath.Abs(file) // The file has been read, so the working directory is known.
		case strings.HasPrefix(name, "SHIM_") && !setup.Settings.IsSecret(name):
			s.env[name] = setup.Variables[name]
		default:
			// Any variable that is not ours may hold a secret, as a proxy's URL does.
			s.secrets = append(s.secrets, name)
			if client.variableFormat != "" {
				s.env[name] = fmt.Sprintf(client.variableFormat, name)
			}
		}
	}
	if client.needsPath && setup.Settings.URL == "" {
		s.env["PATH"] = setup.Variables["PATH"]
	}
	return s
}

// needs reports whether the config has to pass a variable to `agentshim stdio`.
func (s Setup) needs(name string) bool {
	if s.Settings.URL != "" {
		// The data folder holds what `agentshim login` has stored.
		findsLogin := s.signsIn() && (name == "SHIM_DATA_DIR" || name == "XDG_DATA_HOME")
		return name == "SHIM_URL" || name == "SHIM_TOKEN" || findsLogin
	}
	return name != "SHIM_TOKEN" && !isAmbient(name)
}

// isAmbient reports whether a variable is one that a client passes on by itself, or one that does not matter.
func isAmbient(name string) bool {
	switch name {
	case "HOME", "USERPROFILE", "PATH", "LANG", "LANGUAGE", "TZ", "USER", "LOGNAME", "SHELL", "DBUS_SESSION_BUS_ADDRESS":
		return true
	case "XDG_DATA_HOME":
		return false // It moves the data folder.
	default:
		return strings.HasPrefix(name, "LC_") || strings.HasPrefix(name, "XDG_")
	}
}

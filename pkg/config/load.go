package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"unicode"

	"github.com/adrg/xdg"
	"github.com/caarlos0/env/v11"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/agentshim/agentshim/pkg/repo"
)

// Load reads the settings from an environment, and reports all that is wrong with them at once.
// An empty variable counts as unset.
func Load(environment map[string]string) (*Settings, error) {
	s := &Settings{Env: map[string]string{}}
	for name, value := range environment {
		if runtime.GOOS == "windows" {
			name = strings.ToUpper(name) // there Path is PATH
		}
		// An env file saved on Windows leaves a carriage return on each value.
		if strings.HasPrefix(name, "SHIM_") || slices.Contains(VendorKeys(), name) || strings.HasSuffix(name, "_BASE_URL") {
			value = strings.TrimSpace(value)
		}
		if value != "" {
			s.Env[name] = value
		}
	}
	unreadable := errors.Join(applyAliases(s.Env), s.readAgentsFile(), s.readSecretFiles(), s.parse())
	s.Agent = strings.ToLower(s.Agent)
	s.Instruction = cmp.Or(s.Instruction, DefaultInstruction)
	s.DataDir = cmp.Or(s.DataDir, filepath.Join(xdg.DataHome, "agentshim"))
	s.PublicURL = strings.TrimRight(s.PublicURL, "/")
	s.RedisURL = withPassword(s.RedisURL, s.RedisPassword)
	servers := strings.Split(s.NATSURL, ",")
	for i := range servers {
		servers[i] = withPassword(strings.TrimSpace(servers[i]), s.NATSPassword)
	}
	s.NATSURL = strings.Join(servers, ",")
	s.URL = strings.TrimSuffix(strings.TrimRight(s.URL, "/"), "/mcp")
	return s, errors.Join(unreadable, s.resolvePaths(), s.checkAddresses(), s.checkTokens(), s.checkGuards(),
		repo.CheckPrefixes("SHIM_ALLOWED_REPOS", s.AllowedRepos))
}

// withPassword leaves an address that is no URL for its client to refuse.
func withPassword(address, password string) string {
	parsed, err := url.Parse(address)
	if err != nil || password == "" || parsed.Host == "" {
		return address
	}
	if query := parsed.Query(); query.Has("master_name") { // there the URL's own password is the Sentinels'
		query.Set("password", password)
		parsed.RawQuery = query.Encode()
	} else {
		parsed.User = url.UserPassword(parsed.User.Username(), password)
	}
	return parsed.String()
}

func (s *Settings) parse() error {
	err := env.ParseWithOptions(s, env.Options{Environment: s.Env})
	all, ok := errors.AsType[env.AggregateError](err)
	if !ok {
		return err
	}
	for i, err := range all.Errors {
		// The library names the Go field, where the user knows the variable.
		if bad, ok := errors.AsType[env.ParseError](err); ok {
			field, _ := reflect.TypeFor[Settings]().FieldByName(bad.Name)
			name := field.Tag.Get("env")
			all.Errors[i] = fmt.Errorf("%s is %q: %w", name, s.Env[name], bad.Err)
		}
	}
	return errors.Join(all.Errors...)
}

// ReadText reads a file as an editor saved it: UTF-8, or what its byte order mark says.
func ReadText(file string) (string, error) {
	raw, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	return DecodeText(raw)
}

// DecodeText is ReadText for bytes.
func DecodeText(raw []byte) (string, error) {
	text, _, err := transform.Bytes(textunicode.BOMOverride(transform.Nop), raw)
	return string(text), err
}

// resolvePaths makes every path absolute, and expands the "~" that a client's config file does not.
func (s *Settings) resolvePaths() error {
	for _, file := range []string{s.NATSCredentials, s.CallersFile} {
		if file != "" {
			s.SecretFiles = append(s.SecretFiles, file)
		}
	}
	paths := []*string{&s.DataDir, &s.StateFile, &s.Workdir, &s.NATSCredentials, &s.NATSCA, &s.AgentsFile, &s.CallersFile}
	if s.LogDir != LogToStdout {
		paths = append(paths, &s.LogDir)
	}
	for _, list := range [][]string{s.ReadPaths, s.SecretFiles} {
		for i := range list {
			paths = append(paths, &list[i])
		}
	}
	for _, path := range paths {
		if *path == "" {
			continue
		}
		var err error
		if *path, err = filepath.Abs(s.ExpandHome(*path)); err != nil {
			return err
		}
	}
	return nil
}

// WithAbsolutePaths returns a copy of env that means the same in a process with another working directory.
func (s *Settings) WithAbsolutePaths(env map[string]string) map[string]string {
	env = maps.Clone(env)
	env["SHIM_AGENTS_FILE"] = s.AgentsFile
	env["SHIM_WORKDIR"] = s.Workdir
	env["SHIM_LOG_DIR"] = s.LogDir
	env["SHIM_READ_PATHS"] = strings.Join(s.ReadPaths, ",")
	for _, agent := range s.Agents() {
		if program := s.ForAgent(agent, "BIN"); program != "" && filepath.Base(program) != program {
			env[AgentVariable(agent, "BIN")], _ = filepath.Abs(s.ExpandHome(program)) // the folder is known by now
		}
	}
	return env
}

// Home returns the user's home folder.
func (s *Settings) Home() string { return cmp.Or(s.Env["HOME"], s.Env["USERPROFILE"], xdg.Home) }

// ExpandHome replaces a leading "~" in a path.
func (s *Settings) ExpandHome(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return filepath.Join(s.Home(), path[1:])
	}
	return path
}

func (s *Settings) checkAddresses() error {
	var errs []error
	for name, address := range map[string]string{"SHIM_LISTEN": s.Listen, "SHIM_METRICS_LISTEN": s.MetricsListen} {
		if _, _, err := net.SplitHostPort(address); address != "" && err != nil {
			errs = append(errs, fmt.Errorf("%s is %q: use HOST:PORT, such as 127.0.0.1:9910", name, address))
		}
	}
	for name, address := range map[string]string{"SHIM_PUBLIC_URL": s.PublicURL, "SHIM_URL": s.URL, "SHIM_OIDC_ISSUER": s.OIDCIssuer, "SHIM_TRACE_URL": s.TraceURL} {
		if parsed, err := url.Parse(address); address != "" &&
			(err != nil || parsed.Host == "" || parsed.User != nil || parsed.RawQuery != "" || parsed.Scheme != "http" && parsed.Scheme != "https") {
			errs = append(errs, fmt.Errorf("%s must be like https://agents.example.com", name))
		}
	}
	if (s.OIDCIssuer == "") != (s.OIDCAudience == "") {
		errs = append(errs, errors.New("SHIM_OIDC_ISSUER and SHIM_OIDC_AUDIENCE go together: without an audience, a token for any other service would do"))
	}
	if s.Agent != "" && !slices.Contains(s.Agents(), s.Agent) {
		errs = append(errs, fmt.Errorf("SHIM_AGENT is %q: use one of %v", s.Agent, s.Agents()))
	}
	return errors.Join(errs...)
}

// checkTokens refuses tokens that no header can carry, or that would make two callers one.
func (s *Settings) checkTokens() error {
	var errs []error
	seen := map[string]string{}
	for _, name := range s.secretNames() {
		token := s.Env[name]
		if token == "" || !strings.HasPrefix(name, "SHIM_") || !strings.HasSuffix(name, "_TOKEN") || name == "SHIM_GIT_TOKEN" {
			continue
		}
		if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
			errs = append(errs, fmt.Errorf("%s holds a space or a character outside ASCII: give the token alone", name))
		}
		if s.Listen != "" && isPlaceholder(token) {
			errs = append(errs, fmt.Errorf("%s holds only quotes or a variable's name: give the token itself", name))
		}
		if other, ok := seen[token]; ok {
			errs = append(errs, fmt.Errorf("%s and %s are the same: give each caller its own token", other, name))
		}
		seen[token] = name
	}
	return errors.Join(errs...)
}

package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/adrg/xdg"
	"github.com/caarlos0/env/v11"
)

// Load reads the settings from an environment, in which an empty variable counts as unset. Its error lists all mistakes.
// It returns settings even then, so that the caller can mask their secrets in the error.
func Load(environment map[string]string) (*Settings, error) {
	s := &Settings{Env: cleanEnvironment(environment)}
	errs := []error{applyAliases(s.Env)}

	// The agents file comes before the secret files, because it can name more secrets.
	if file := s.Env["SHIM_AGENTS_FILE"]; file != "" {
		custom, err := readAgentsFile(s.ExpandHome(file))
		s.Custom = custom
		errs = append(errs, err)
	}
	s.NATSPasswordFile = SecretFile(s.Env["SHIM_NATS_PASSWORD_FILE"])
	s.RedisPasswordFile = SecretFile(s.Env["SHIM_REDIS_PASSWORD_FILE"])
	files, err := inlineSecretFiles(s.Env, secretNames(s.Custom))
	errs = append(errs, err, s.parseVariables())
	files = append(files, s.AgentsFile, s.NATSCredentials, s.CallersFile) // An agents file may hold keys.
	s.SecretFiles = slices.DeleteFunc(files, func(file string) bool { return file == "" })

	s.normalize()
	errs = append(errs, s.loadBuckets(), s.makePathsAbsolute(), s.checkCodexProvider(), s.validate())
	return s, errors.Join(errs...)
}

// cleanEnvironment returns a copy without empty variables.
func cleanEnvironment(environment map[string]string) map[string]string {
	cleaned := map[string]string{}
	for name, value := range environment {
		if runtime.GOOS == "windows" {
			name = strings.ToUpper(name) // Windows ignores the case of names, and usually writes PATH as Path.
		}
		// An env file that was saved on Windows leaves a carriage return on each value.
		if strings.HasPrefix(name, "SHIM_") || slices.Contains(VendorKeys(), name) || strings.HasSuffix(name, "_BASE_URL") {
			value = strings.TrimSpace(value)
		}
		if value != "" {
			cleaned[name] = value
		}
	}
	return cleaned
}

// parseVariables sets the fields that have an env tag from s.Env.
func (s *Settings) parseVariables() error {
	err := env.ParseWithOptions(s, env.Options{Environment: s.Env})
	all, ok := errors.AsType[env.AggregateError](err)
	if !ok {
		return err
	}
	for i, err := range all.Errors {
		// The library names the Go field, but the user knows only the variable.
		if bad, ok := errors.AsType[env.ParseError](err); ok {
			field, _ := reflect.TypeFor[Settings]().FieldByName(bad.Name)
			name := field.Tag.Get("env")
			all.Errors[i] = fmt.Errorf("%s is %q: %w", name, s.Env[name], bad.Err)
		}
	}
	return errors.Join(all.Errors...)
}

// normalize supplies the defaults that do not fit in a tag, and brings values into the one form that their users expect.
func (s *Settings) normalize() {
	s.Instruction = cmp.Or(s.Instruction, DefaultInstruction)
	s.DataDir = cmp.Or(s.DataDir, filepath.Join(xdg.DataHome, "agentshim"))
	if s.Env["SHIM_LEAVE_OUT"] == "" {
		s.LeaveOut = slices.Clone(defaultLeaveOut)
	}
	s.Agent = strings.ToLower(s.Agent)
	s.PublicURL = strings.TrimRight(s.PublicURL, "/")
	s.URL = strings.TrimSuffix(strings.TrimRight(s.URL, "/"), "/mcp")
	s.RedisURL = withPassword(s.RedisURL, s.RedisPassword)
	servers := strings.Split(s.NATSURL, ",")
	for i, server := range servers {
		servers[i] = withPassword(strings.TrimSpace(server), s.NATSPassword)
	}
	s.NATSURL = strings.Join(servers, ",")
}

// withPassword puts a password into a URL. An address that is not a URL is returned as it is, for its client to refuse.
func withPassword(address, password string) string {
	parsed, err := url.Parse(address)
	if err != nil || password == "" || parsed.Host == "" {
		return address
	}
	if query := parsed.Query(); query.Has("master_name") {
		// In a Sentinel URL, the usual place is for the Sentinels' password, and Redis's goes in the query.
		query.Set("password", password)
		parsed.RawQuery = query.Encode()
	} else {
		parsed.User = url.UserPassword(parsed.User.Username(), password)
	}
	return parsed.String()
}

package config

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/agentshim/agentshim/pkg/repo"
)

// minGatewayMemoryMB is what an idle gateway and one large call need.
const minGatewayMemoryMB = 256

// validate returns all the mistakes that parsing single values does not find.
func (s *Settings) validate() error {
	errs := []error{
		checkListenAddress("SHIM_LISTEN", s.Listen),
		checkListenAddress("SHIM_METRICS_LISTEN", s.MetricsListen),
		checkURL("SHIM_PUBLIC_URL", s.PublicURL),
		checkURL("SHIM_URL", s.URL),
		checkURL("SHIM_OIDC_ISSUER", s.OIDCIssuer),
		checkURL("SHIM_OIDC_AUTH_SERVER", s.OIDCAuthServer),
		checkURL("SHIM_TRACE_URL", s.TraceURL),
	}
	if (s.OIDCIssuer == "") != (s.OIDCAudience == "") {
		errs = append(errs, errors.New("SHIM_OIDC_ISSUER and SHIM_OIDC_AUDIENCE go together: "+
			"without an audience, a token for any other service would do"))
	}
	if s.OIDCAuthServer != "" && s.OIDCRegister {
		errs = append(errs, errors.New("SHIM_OIDC_AUTH_SERVER and SHIM_OIDC_REGISTER each say where MCP clients sign in: unset one"))
	}
	if s.Agent != "" && !slices.Contains(s.Agents(), s.Agent) {
		errs = append(errs, fmt.Errorf("SHIM_AGENT is %q: use one of %v", s.Agent, s.Agents()))
	}
	if s.GatewayMemoryMB > 0 && s.GatewayMemoryMB < minGatewayMemoryMB {
		errs = append(errs, fmt.Errorf("SHIM_GATEWAY_MEMORY_MB is %d: give at least %d", s.GatewayMemoryMB, minGatewayMemoryMB))
	}
	errs = append(errs,
		s.checkCallerTokens(),
		s.checkNotifying(),
		s.checkForges(),
		s.checkAllowList("SHIM_ALLOWED_REPOS", s.AllowedRepos),
		s.checkAllowList("SHIM_ALLOWED_HOSTS", s.AllowedHosts),
		checkMisspelledNames(s.Env),
		repo.CheckPrefixes("SHIM_ALLOWED_REPOS", s.AllowedRepos),
	)
	return errors.Join(errs...)
}

func checkListenAddress(name, address string) error {
	if _, _, err := net.SplitHostPort(address); address != "" && err != nil {
		return fmt.Errorf("%s is %q: use HOST:PORT, such as 127.0.0.1:9910", name, address)
	}
	return nil
}

// checkURL does not quote the URL, which may hold a password.
func checkURL(name, address string) error {
	if address != "" && !isPlainHTTPURL(address) {
		return fmt.Errorf("%s must be like https://agents.example.com", name)
	}
	return nil
}

func isPlainHTTPURL(address string) bool {
	parsed, err := url.Parse(address)
	if err != nil {
		return false
	}
	return (parsed.Scheme == "http" || parsed.Scheme == "https") && parsed.Host != "" && parsed.User == nil && parsed.RawQuery == ""
}

// checkCallerTokens refuses a token that no header can carry, one that anybody could guess, and one that two callers share.
func (s *Settings) checkCallerTokens() error {
	names := []string{"SHIM_TOKEN"}
	for _, agent := range s.Agents() {
		names = append(names, AgentVariable(agent, "TOKEN"))
	}
	var errs []error
	nameByToken := map[string]string{}
	for _, name := range names {
		token := s.Env[name]
		if token == "" {
			continue
		}
		if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
			errs = append(errs, fmt.Errorf("%s holds a space or a character outside ASCII: give the token alone", name))
		}
		if s.Listen != "" && isPlaceholder(token) {
			errs = append(errs, fmt.Errorf("%s holds only quotes or a variable's name: give the token itself", name))
		}
		if other, ok := nameByToken[token]; ok {
			errs = append(errs, fmt.Errorf("%s and %s are the same: give each caller its own token", other, name))
		}
		nameByToken[token] = name
	}
	return errors.Join(errs...)
}

// isPlaceholder reports whether a value is one that a shell would have expanded, but Docker or Kubernetes has not.
func isPlaceholder(value string) bool {
	value = strings.Trim(value, `"'`)
	return value == "" || strings.HasPrefix(value, "${") || strings.HasPrefix(value, "$(")
}

// checkAllowList refuses a list that is set but has no items. It would count as unset, which allows more than was meant.
func (s *Settings) checkAllowList(name string, list List) error {
	if s.Env[name] != "" && len(list) == 0 {
		return fmt.Errorf("%s lists nothing: give its items, or unset it for the default", name)
	}
	return nil
}

// checkMisspelledNames refuses a name that is nearly that of a setting which restricts access, because the restriction would
// silently not apply. Other unknown names pass, since Kubernetes and other programs set some that begin like ours.
func checkMisspelledNames(env map[string]string) error {
	const maxTypos = 2
	restrictions := []string{"SHIM_ISOLATION", "SHIM_PERMISSION", "SHIM_ALLOWED_REPOS", "SHIM_ALLOWED_HOSTS", "SHIM_OIDC_CLAIM"}
	var errs []error
	for name := range env {
		for _, setting := range restrictions {
			if name != setting && isWithinEdits(strings.ToUpper(name), setting, maxTypos) {
				errs = append(errs, fmt.Errorf("there is no setting %q: write %s", name, setting))
			}
		}
	}
	return errors.Join(errs...)
}

// isWithinEdits reports whether the edit distance between a and b is at most edits.
func isWithinEdits(a, b string, edits int) bool {
	switch {
	case a == "" || b == "":
		return len(a)+len(b) <= edits
	case a[0] == b[0]:
		return isWithinEdits(a[1:], b[1:], edits)
	case edits == 0:
		return false
	}
	return isWithinEdits(a[1:], b, edits-1) || isWithinEdits(a, b[1:], edits-1) || isWithinEdits(a[1:], b[1:], edits-1)
}

package config

import (
	"errors"
	"fmt"
	"strings"
)

// checkGuards refuses the slips that would leave a guard open, as if its setting had not been given.
func (s *Settings) checkGuards() error {
	var errs []error
	for name, list := range map[string]List{"SHIM_ALLOWED_REPOS": s.AllowedRepos, "SHIM_ALLOWED_HOSTS": s.AllowedHosts} {
		if s.Env[name] != "" && len(list) == 0 {
			errs = append(errs, fmt.Errorf("%s lists nothing: give its items, or unset it for the default", name))
		}
	}
	// Other unknown names pass, since Kubernetes and other programs set some that begin like ours.
	for name := range s.Env {
		for _, guard := range []string{"SHIM_ISOLATION", "SHIM_PERMISSION", "SHIM_ALLOWED_REPOS", "SHIM_ALLOWED_HOSTS"} {
			if name != guard && isWithinEdits(strings.ToUpper(name), guard, 2) {
				errs = append(errs, fmt.Errorf("there is no setting %q: write %s", name, guard))
			}
		}
	}
	return errors.Join(errs...)
}

// isWithinEdits reports whether adding, removing or changing that many letters turns a into b.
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

// isPlaceholder reports whether a value is what a shell would have replaced, and Docker or Kubernetes did not.
func isPlaceholder(value string) bool {
	value = strings.Trim(value, `"'`)
	return value == "" || strings.HasPrefix(value, "${") || strings.HasPrefix(value, "$(")
}

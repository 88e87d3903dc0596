// Package repo reads the addresses of git repositories, and decides who may use which.
package repo

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/agentshim/agentshim/pkg/job"
)

// Address is a repository's URL in the parts that are compared.
type Address struct {
	// Scheme is https, http, ssh, git or file. Host is in lower case, with a port unless that is the default.
	Scheme, Host string
	segments     []string
}

// Origin is the address without its path.
func (a Address) Origin() string { return a.Scheme + "://" + a.Host }

const maxAddressBytes = 2048

var (
	// git's own short form for ssh, as in git@example.com:team/app.git.
	scpForm  = regexp.MustCompile(`^(\w[\w.-]*@[A-Za-z0-9][\w.-]*):/?([^/].*)$`)
	hostForm = regexp.MustCompile(`^([a-z0-9][a-z0-9_.-]*|\[[0-9a-f:.]+\])(:\d+)?$`)
	userForm = regexp.MustCompile(`^(\w[\w.-]*)?$`)
	webUser  = regexp.MustCompile(`^(https?://)[^/:@]*@`)
	// What a server or git could read as something else than we do.
	ambiguous = regexp.MustCompile(`(?i)[\x00-\x1f\x7f\\?#;]|%(2e|2f|5c|25|3b|[01].)|^\s|\s$`)
	refForm   = regexp.MustCompile(`^[^-/.+\x00-\x20\x7f~^:?*\[\\][^\x00-\x20\x7f~^:?*\[\\]*$`)
)

// Parse refuses an address that is not plainly a place. Its errors never quote one, which may hold a password.
func Parse(address string) (Address, error) {
	errForm := errors.New("give a URL like https://example.com/team/app.git, git@example.com:team/app.git or file:///srv/app.git")
	parsed, err := url.Parse(scpForm.ReplaceAllString(address, "ssh://$1/$2"))
	if err != nil || len(address) > maxAddressBytes || ambiguous.MatchString(address) || parsed.Opaque != "" {
		return Address{}, errForm
	}
	if _, hasPassword := parsed.User.Password(); hasPassword {
		return Address{}, errors.New("leave the user and the password out of the URL: the operator's SHIM_GIT_TOKEN is used instead")
	}
	port, known := map[string]string{"https": ":443", "http": ":80", "ssh": ":22", "git": ":9418", "file": ""}[parsed.Scheme]
	a := Address{Scheme: parsed.Scheme, Host: strings.TrimSuffix(strings.ToLower(parsed.Host), port)}
	isPlace := hostForm.MatchString(a.Host) && a.Scheme != "file" || a.Host == "" && a.Scheme == "file" && strings.HasPrefix(address, "file:///")
	if !known || !isPlace || !userForm.MatchString(parsed.User.Username()) || !strings.HasPrefix(address, a.Scheme+"://") && !scpForm.MatchString(address) {
		return Address{}, errForm
	}
	a.segments = strings.FieldsFunc(strings.TrimSuffix(strings.TrimRight(parsed.Path, "/"), ".git"), func(r rune) bool { return r == '/' })
	if slices.ContainsFunc(a.segments, func(s string) bool { return strings.Trim(s, ".") == "" || s[0] == '-' }) {
		return Address{}, errForm
	}
	return a, nil
}

// WithoutUser drops the user from an http or https address. Azure DevOps and Bitbucket put one in the
// addresses that they offer, but so do people with a token, which must be neither stored nor shown.
func WithoutUser(address string) string { return webUser.ReplaceAllString(address, "$1") }

// Under reports whether a repository lies under one of the prefixes, by host and whole path segments.
func Under(address string, prefixes []string) bool {
	a, err := Parse(address)
	return err == nil && slices.ContainsFunc(prefixes, func(prefix string) bool {
		p, err := Parse(prefix)
		return err == nil && p.Scheme == a.Scheme && p.Host == a.Host && len(p.segments) <= len(a.segments) && slices.Equal(p.segments, a.segments[:len(p.segments)])
	})
}

// Same reports whether two addresses name one repository.
func Same(a, b string) bool { return Under(a, []string{b}) && Under(b, []string{a}) }

// CheckPrefixes says which entry of a setting is no address.
func CheckPrefixes(setting string, prefixes []string) error {
	for i, prefix := range prefixes {
		if _, err := Parse(prefix); err != nil {
			return fmt.Errorf("%s, entry %d: %w", setting, i+1, err)
		}
	}
	return nil
}

// CheckRef accepts nothing, or what can only be the name of a branch, a tag or a commit.
func CheckRef(argument, ref string) error {
	if ref != "" && (len(ref) > 255 || !refForm.MatchString(ref) || strings.Contains(ref, "..") || strings.Contains(ref, "@{")) {
		return fmt.Errorf("%s must be the name of a branch, a tag or a commit", argument)
	}
	return nil
}

// Grant is how a repository may be reached.
type Grant struct {
	// Credentials says that the operator's are used, and OnlyPublic that its host must be a public one.
	Credentials, OnlyPublic bool
}

// Decide says how a caller may reach a repository, given SHIM_ALLOWED_REPOS.
func Decide(address string, allowed []string, access job.RepoAccess) (Grant, error) {
	address = WithoutUser(address)
	a, err := Parse(address)
	listed := Under(address, access.Prefixes)
	switch {
	case err != nil:
		return Grant{}, job.Errorf(job.WorkspaceError, "%v", err)
	case len(allowed) == 0 && a.Scheme != "https", len(allowed) > 0 && !Under(address, allowed):
		return Grant{}, job.Errorf(job.WorkspaceError, "%s is not allowed: have it added to SHIM_ALLOWED_REPOS", address)
	case !access.All && !listed && (len(access.Prefixes) > 0 || !strings.HasPrefix(a.Scheme, "http")):
		return Grant{}, job.Errorf(job.WorkspaceError, "%s is not among your repositories: have it added to your `repos`", address)
	}
	return Grant{Credentials: len(allowed) > 0 && (access.All || listed), OnlyPublic: len(allowed) == 0}, nil
}

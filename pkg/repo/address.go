// Package repo reads the addresses of git repositories, and decides who may use which.
package repo

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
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

var errForm = errors.New("give a URL like https://example.com/team/app.git, git@example.com:team/app.git or file:///srv/app.git")

// defaultPorts has each scheme that is allowed.
var defaultPorts = map[string]string{"https": ":443", "http": ":80", "ssh": ":22", "git": ":9418", "file": ""}

// Parse refuses an address that does not plainly name a repository. Its errors never quote the address, which may hold a password.
func Parse(address string) (Address, error) {
	if len(address) > maxAddressBytes || ambiguous.MatchString(address) {
		return Address{}, errForm
	}
	full := scpForm.ReplaceAllString(address, "ssh://$1/$2")
	parsed, err := url.Parse(full)
	if err != nil || parsed.Opaque != "" {
		return Address{}, errForm
	}
	if _, hasPassword := parsed.User.Password(); hasPassword {
		return Address{}, errors.New("leave the user and the password out of the URL: the operator's SHIM_GIT_TOKEN is used instead")
	}
	defaultPort, allowed := defaultPorts[parsed.Scheme]
	if !allowed || !strings.HasPrefix(full, parsed.Scheme+"://") || !userForm.MatchString(parsed.User.Username()) {
		return Address{}, errForm
	}
	path := strings.TrimSuffix(strings.TrimRight(parsed.Path, "/"), ".git")
	a := Address{
		Scheme:   parsed.Scheme,
		Host:     strings.TrimSuffix(strings.ToLower(parsed.Host), defaultPort),
		segments: strings.FieldsFunc(path, func(r rune) bool { return r == '/' }),
	}
	hasValidHost := hostForm.MatchString(a.Host)
	if a.Scheme == "file" {
		hasValidHost = strings.HasPrefix(address, "file:///")
	}
	if !hasValidHost || slices.ContainsFunc(a.segments, isDotsOrOption) {
		return Address{}, errForm
	}
	return a, nil
}

func isDotsOrOption(segment string) bool {
	return strings.Trim(segment, ".") == "" || segment[0] == '-'
}

func (a Address) isUnder(prefix Address) bool {
	depth := len(prefix.segments)
	return a.Origin() == prefix.Origin() && depth <= len(a.segments) && slices.Equal(a.segments[:depth], prefix.segments)
}

// WithoutUser drops the user from an http or https address. Azure DevOps and Bitbucket put one in the
// addresses that they offer, but so do people with a token, which must be neither stored nor shown.
func WithoutUser(address string) string { return webUser.ReplaceAllString(address, "$1") }

// Under reports whether a repository lies under one of the prefixes, by host and whole path segments.
func Under(address string, prefixes []string) bool {
	a, err := Parse(address)
	return err == nil && slices.ContainsFunc(prefixes, func(prefix string) bool {
		p, err := Parse(prefix)
		return err == nil && a.isUnder(p)
	})
}

// Same reports whether two addresses name one repository.
func Same(a, b string) bool { return Under(a, []string{b}) && Under(b, []string{a}) }

// Canonical returns one spelling for all the addresses that are the Same. It is for keys, not for git.
func Canonical(address string) string {
	a, err := Parse(address)
	if err != nil {
		return address
	}
	return a.Origin() + "/" + strings.Join(a.segments, "/")
}

// CheckPrefixes returns an error that names the first entry of a setting that is not an address.
func CheckPrefixes(setting string, prefixes []string) error {
	for i, prefix := range prefixes {
		if _, err := Parse(prefix); err != nil {
			return fmt.Errorf("%s, entry %d: %w", setting, i+1, err)
		}
	}
	return nil
}

// CheckRef accepts an empty ref, or one that can only be the name of a branch, a tag or a commit.
func CheckRef(argument, ref string) error {
	if ref != "" && (len(ref) > 255 || !refForm.MatchString(ref) || strings.Contains(ref, "..") || strings.Contains(ref, "@{")) {
		return fmt.Errorf("%s must be the name of a branch, a tag or a commit", argument)
	}
	return nil
}

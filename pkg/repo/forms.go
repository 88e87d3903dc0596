package repo

import (
	"net/url"
	"strings"
)

// WithoutCredentials returns a remote's address without its password, its query, or the user of a web address, which may be a token.
// It returns "" for what it cannot read as an address, since any part of that might be a secret.
func WithoutCredentials(address string) string {
	if parsed, err := url.Parse(address); err == nil && parsed.Host != "" {
		user := parsed.User
		clean := url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path}
		if parsed.Scheme == "ssh" && user != nil {
			clean.User = url.User(user.Username())
		}
		address = clean.String()
	}
	if _, err := Parse(address); err != nil {
		return ""
	}
	return address
}

// OtherForm returns the https address for an ssh one, and the reverse, as the usual forges pair them.
// It returns "" for any other address, and for one with a port, which the other form does not share.
func OtherForm(address string) string {
	a, err := Parse(address)
	if err != nil || strings.Contains(a.Host, ":") || len(a.segments) == 0 {
		return ""
	}
	path := strings.Join(a.segments, "/") + ".git"
	switch a.Scheme {
	case "ssh":
		return "https://" + a.Host + "/" + path
	case "https":
		return "git@" + a.Host + ":" + path
	}
	return ""
}

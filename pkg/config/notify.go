package config

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

const (
	maxNotifyURLBytes = 2000
	// minNotifyKeyBytes is what Standard Webhooks asks for.
	minNotifyKeyBytes = 24
)

func (s *Settings) checkNotifying() error {
	for _, prefix := range s.NotifyURLs {
		if !isPlainHTTPURL(prefix) {
			return errors.New("each of SHIM_NOTIFY_URLS must be like https://ci.example.com/hooks/")
		}
	}
	if s.NotifySecret != "" && len(s.NotifyKey()) < minNotifyKeyBytes {
		return errors.New("SHIM_NOTIFY_SECRET must be 24 or more random bytes in base64: " +
			"make it with `echo whsec_$(openssl rand -base64 32)`")
	}
	return nil
}

// NotifyKey returns the key in NotifySecret.
func (s *Settings) NotifyKey() []byte {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(s.NotifySecret, "whsec_"))
	if err != nil {
		return nil
	}
	return key
}

// Notifies reports whether any address may be told of a job.
func (s *Settings) Notifies() bool { return len(s.NotifyURLs) > 0 && s.NotifySecret != "" }

// CheckNotifyURL fails unless an address lies under one of NotifyURLs. It does not quote the address, which may hold a secret.
func (s *Settings) CheckNotifyURL(address string) error {
	if !s.Notifies() {
		return errors.New("this server posts to no address: have the operator set SHIM_NOTIFY_URLS and SHIM_NOTIFY_SECRET")
	}
	target, err := url.Parse(address)
	if err != nil || len(address) > maxNotifyURLBytes || target.User != nil || mayClimb(target.Path) {
		return fmt.Errorf("it must be a URL of at most %d bytes, with no user, and no .. in its path", maxNotifyURLBytes)
	}
	if !slices.ContainsFunc(s.NotifyURLs, func(prefix string) bool { return isUnderURL(target, prefix) }) {
		return errors.New("it lies under none of SHIM_NOTIFY_URLS: ask the operator which addresses are allowed")
	}
	return nil
}

// mayClimb reports whether a server might take a decoded path for one above it, also by decoding it again.
func mayClimb(path string) bool {
	return strings.Contains(path, "/..") || strings.ContainsAny(path, `\%`)
}

// isUnderURL compares whole hosts, and whole segments of the path.
func isUnderURL(target *url.URL, prefix string) bool {
	allowed, err := url.Parse(prefix)
	if err != nil || target.Scheme != allowed.Scheme || !strings.EqualFold(target.Hostname(), allowed.Hostname()) {
		return false
	}
	usual := map[string]string{"http": "80", "https": "443"}[allowed.Scheme]
	isOnPort := cmp.Or(target.Port(), usual) == cmp.Or(allowed.Port(), usual)
	return isOnPort && strings.HasPrefix(target.EscapedPath()+"/", strings.TrimSuffix(allowed.EscapedPath(), "/")+"/")
}

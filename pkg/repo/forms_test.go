package repo

import (
	"strings"
	"testing"
)

func TestCredentialsAreTakenOutOfAnAddress(t *testing.T) {
	for address, want := range map[string]string{
		"https://ann:s3cret@example.com/team/app.git": "https://example.com/team/app.git",
		"https://s3cret@example.com:8443/app":         "https://example.com:8443/app",
		"https://example.com/app.git?token=s3cret":    "https://example.com/app.git",
		"ssh://git:s3cret@example.com/app.git":        "ssh://git@example.com/app.git",
		"git@example.com:team/app.git":                "git@example.com:team/app.git",
		"file:///srv/app.git":                         "file:///srv/app.git",
		"https://ann:s3/cret@example.com/app.git":     "",
		"ext::sh -c s3cret":                           "",
	} {
		if got := WithoutCredentials(address); got != want {
			t.Errorf("WithoutCredentials(%q) = %q, want %q", address, got, want)
		}
	}
}

func FuzzAPasswordNeverSurvives(f *testing.F) {
	f.Add("https", "ann", "example.com/app")
	f.Fuzz(func(t *testing.T, scheme, user, rest string) {
		const password = "s3cret"
		if strings.Contains(scheme+user+rest, password) || strings.ContainsAny(scheme+user, "/@?#") {
			return
		}
		if got := WithoutCredentials(scheme + "://" + user + ":" + password + "@" + rest); strings.Contains(got, password) {
			t.Errorf("the address is %q", got)
		}
	})
}

func TestSSHAndHTTPSAddressesArePaired(t *testing.T) {
	for address, want := range map[string]string{
		"git@example.com:team/app.git":   "https://example.com/team/app.git",
		"https://example.com/team/app":   "git@example.com:team/app.git",
		"ssh://git@example.com:2222/app": "",
		"file:///srv/app.git":            "",
	} {
		if got := OtherForm(address); got != want {
			t.Errorf("OtherForm(%q) = %q, want %q", address, got, want)
		}
	}
}

package config

import "testing"

func TestOnlyAddressesUnderANotifyPrefixAreAllowed(t *testing.T) {
	settings := &Settings{NotifyURLs: List{"https://ci.test/hooks", "http://127.0.0.1:8/"}, NotifySecret: "set"}
	for address, want := range map[string]bool{
		"https://ci.test/hooks":             true,
		"HTTPS://CI.test:443/hooks/a?b=..":  true,
		"http://127.0.0.1:8":                true,
		"http://ci.test/hooks":              false,
		"https://ci.test:444/hooks":         false,
		"https://ci.test.other.test/hooks":  false,
		"https://ci.test@other.test/hooks":  false,
		"https://user@ci.test/hooks":        false,
		"https://ci.test/hooks-admin":       false,
		"https://ci.test/hooks%2Fa":         false,
		"https://ci.test/hooks/../admin":    false,
		"https://ci.test/hooks/%2e%2e/a":    false,
		"https://ci.test/hooks/%252e%252e/": false,
		"http://127.0.0.1:80/":              false,
	} {
		if err := settings.CheckNotifyURL(address); (err == nil) != want {
			t.Errorf("%s gives %v", address, err)
		}
	}
}

package redact

import (
	"strings"
	"testing"
)

func TestSettingsLoseTheirCredentialsAndNothingElse(t *testing.T) {
	for _, line := range []string{
		"//npm.test/:_authToken=SECRET", "_auth = SECRET", "//npm.test/:_password=SECRET", `  npmAuthToken: "SECRET"`,
		`token = "SECRET"`, "index-url = https://me:SECRET@pip.test/simple", "GOPROXY=https://SECRET@go.test,direct",
		"\textraheader = AUTHORIZATION: basic SECRET", "<password>\nSECRET</password>", "signing.password=SECRET",
		`BUNDLE_GEMS__TEST: "me:SECRET"`, `<add key="ClearTextPassword" value="SECRET" />`,
	} {
		if got := Credentials("before=1\r\n" + line + "\r\nafter=2"); strings.Contains(got, "SECRET") ||
			!strings.HasPrefix(got, "before=1") || !strings.HasSuffix(got, "\nafter=2") {
			t.Errorf("%q became %q", line, got)
		}
	}
	const harmless = "[branch \"fix-token\"]\n\tremote = origin\n\turl = git@git.test:a/token.git\n\turl = ssh://git@git.test/a\n" +
		"@scope:registry=https://npm.test/@scope\n\tsigningkey = A\nBUNDLE_PATH: \"vendor\"\n"
	if got := Credentials(harmless); got != harmless {
		t.Errorf("harmless settings became %q", got)
	}
}

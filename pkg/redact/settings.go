package redact

import "regexp"

const secretKey = `(?:_auth|token|password|passphrase|passwd|secret|api[_.-]?key|access[_.-]?key|authident|extraheader)`

var (
	// loginInURL leaves the user of an ssh address alone, since that is only a name.
	loginInURL = regexp.MustCompile(`(?i)\b(https?://)[^/\s"'<>]+@`)
	// secretLine matches KEY=VALUE and KEY: VALUE. npm's keys begin with a registry's address, and Bundler's are the name of a host.
	secretLine = regexp.MustCompile(`(?im)^[ \t]*(?:[^\s=#;<\[]*` + secretKey + `"?[ \t]*[=:]|BUNDLE_\w+: *"[^":/\s]+:[^"/\s]+").*$`)
	// secretElement is for Maven's and NuGet's files.
	secretElement = regexp.MustCompile(`(?i)<(?:password|passphrase)>[^<]*</\w+>|<add key="\w*password"[^>]*/>`)
)

// Credentials returns the text of a tool's settings without the passwords and tokens in it. The rest still works as settings.
func Credentials(settings string) string {
	settings = loginInURL.ReplaceAllString(settings, "$1")
	settings = secretElement.ReplaceAllString(settings, "")
	return secretLine.ReplaceAllString(settings, "")
}

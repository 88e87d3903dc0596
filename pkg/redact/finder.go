package redact

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// A shorter secret cannot be told from an ordinary word, so it is masked only as part of its URL.
	leastBytes = 8
	// Where only its name suggests a secret, a value has to be longer: POSTGRES_PASSWORD is often "postgres".
	leastGuessedBytes = 12
)

var (
	secretVariable = regexp.MustCompile(`(^|_)(TOKEN|SECRET|PASSWORD|(API|SECRET|ACCESS|PRIVATE)_?KEY|TOKEN_BEDROCK)$`)
	urlVariable    = regexp.MustCompile(`_(URL|URI|PROXY|ENDPOINT)$`)
	// In these, a user with no password is a token. In a repository's URL it is only a name.
	tokenURLVariable = regexp.MustCompile(`^SHIM_|_(BASE_URL|PROXY|ENDPOINT)$`)
	// These match the names of headers and of query parameters. The second also matches "author" and "keyspace".
	secretField         = regexp.MustCompile(`(?i)(authorization|auth|key|token|secret|password|pass|pwd)$`)
	possiblySecretField = regexp.MustCompile(`(?i)auth|key|token|secret|pass|pwd|sig|credential|cookie|dsn|honeycomb-team`)
	lowerCaseWord       = regexp.MustCompile(`^[a-z]*$`)

	scheme    = regexp.MustCompile(`^\s*["']?[A-Za-z][\w+.-]*://`)
	parameter = regexp.MustCompile(`[?&]([^?&=]+)=([^&#]+)`)
	header    = regexp.MustCompile(`([\w.-]+)\s*[:=]\s*([^,\r\n]+)`)
)

// isPlainWord reports whether masking a value everywhere would cut an ordinary word, such as "postgres", out of answers.
func isPlainWord(value string) bool {
	return len(value) < leastGuessedBytes && lowerCaseWord.MatchString(value)
}

func holdsSecret(field, value string) bool {
	return secretField.MatchString(field) || possiblySecretField.MatchString(field) && !isPlainWord(value)
}

// Finder collects the secrets in settings, each in the forms in which programs print it. The zero value is ready.
// It reads URLs by their punctuation, since one that a parser refuses is the likeliest to be quoted in an error.
type Finder struct{ values []string }

// Secrets returns what has been found.
func (f *Finder) Secrets() Secrets {
	// One may start with another.
	slices.SortFunc(f.values, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	f.values = slices.Compact(f.values)
	return f.values
}

// Add adds a value that is known to be a secret.
func (f *Finder) Add(secret string) {
	if len(secret) < leastBytes {
		return
	}
	quoted := strconv.Quote(secret)
	inURL := strings.TrimPrefix(url.UserPassword("", secret).String(), ":")
	f.values = append(f.values, secret, quoted[1:len(quoted)-1], inURL, url.QueryEscape(secret))
}

// AddLogin adds a password, and the header that HTTP's Basic scheme makes of it.
func (f *Finder) AddLogin(user, password string) {
	f.Add(password)
	f.Add(base64.StdEncoding.EncodeToString([]byte(user + ":" + password)))
}

// AddVariable adds what an environment variable holds, as far as its name tells.
func (f *Finder) AddVariable(name, value string) {
	name = strings.ToUpper(name)
	value = strings.TrimSpace(value)
	switch {
	case urlVariable.MatchString(name):
		f.AddURLs(value, tokenURLVariable.MatchString(name))
	case strings.HasSuffix(name, "_HEADERS"):
		for _, match := range header.FindAllStringSubmatch(value, -1) {
			f.AddHeader(match[1], match[2])
		}
	case secretVariable.MatchString(name) && (len(value) >= leastGuessedBytes || strings.HasPrefix(name, "AWS_")):
		f.Add(value)
	}
}

// AddHeader adds a header's value if its name suggests a secret. OpenTelemetry's are percent-encoded.
func (f *Finder) AddHeader(name, value string) {
	if !holdsSecret(name, value) {
		return
	}
	for _, form := range []string{value, unescape(value)} {
		if words := strings.Fields(form); len(words) > 0 {
			f.Add(words[len(words)-1]) // what comes before is a scheme, such as Bearer
		}
	}
}

// AddURLs adds the secrets in a URL, or in several with commas between.
func (f *Finder) AddURLs(list string, userIsToken bool) {
	addresses := strings.Split(list, ",")
	if strings.Count(list, "://") == 1 && strings.Count(list, "@") <= 1 {
		addresses = append(addresses, list) // the comma may be part of a password
	}
	for _, address := range addresses {
		address = strings.TrimSpace(scheme.ReplaceAllString(address, ""))
		if at := strings.LastIndex(address, "@"); at > 0 {
			f.addUserInfo(address[:at], userIsToken)
		}
		for _, match := range parameter.FindAllStringSubmatch(address, -1) {
			if holdsSecret(match[1], match[2]) {
				f.Add(match[2])
				f.Add(unescape(match[2]))
				f.Add(unescape(strings.ReplaceAll(match[2], "+", " ")))
			}
		}
	}
}

func (f *Finder) addUserInfo(info string, userIsToken bool) {
	user, password, _ := strings.Cut(info, ":")
	if password == "" && !userIsToken {
		return
	}
	if !userIsToken && isPlainWord(password) { // as a project's test database has
		f.values = append(f.values, info+"@")
		return
	}
	secret := cmp.Or(password, user)
	f.Add(secret)
	f.Add(unescape(secret))
	f.AddLogin(unescape(user), unescape(password))
	// A parser takes what follows one of these for the path, and its error quotes that part alone.
	for _, part := range strings.FieldsFunc(secret, func(r rune) bool { return strings.ContainsRune("/?#", r) }) {
		f.Add(part)
	}
	if len(secret) < leastBytes && password != "" {
		f.values = append(f.values, info+"@")
	} else if len(secret) < leastBytes {
		f.values = append(f.values, "//"+info+"@")
	}
}

func unescape(text string) string {
	unescaped, err := url.PathUnescape(text)
	if err != nil {
		return text
	}
	return unescaped
}

package scripted

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

// The credentials that AWS accepts.
const (
	AWSKeyID     = "AKIASCRIPTEDKEYID000"
	AWSSecretKey = "scripted/aws+secret/key"
	AWSAPIKey    = "ABSKscripted-bedrock-api-key"
	AWSRole      = "arn:aws:iam::123456789012:role/agentshim"
	// IdentityToken is a pod's token, which AWS and Google both exchange for credentials of their own.
	IdentityToken = "scripted.identity.token"
)

// The short-lived credentials that AWS issues.
const (
	awsTemporaryKeyID = "ASIASCRIPTEDKEYID000"
	AWSTemporaryKey   = "scripted-temporary-secret"
	AWSSessionToken   = "scripted-session-token"
)

// AWSContainerPath is where AWS serves a container's credentials, to a request whose Authorization is IdentityToken.
const AWSContainerPath = "/v1/credentials"

// AWS is an http.Handler that serves STS, a container's credentials, and Bedrock in one region. It checks signatures with
// code of its own, so that it shares none with the SDK that makes them.
type AWS struct {
	Model  *Model
	Region string
	Issuer
}

func (a *AWS) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // A body that was cut off does not match its signature.
	r.Body = io.NopCloser(bytes.NewReader(body))
	switch r.URL.Path {
	case "/":
		a.assumeRole(w, r)
	case AWSContainerPath:
		a.serveContainer(w, r)
	default:
		a.serveBedrock(w, r, body)
	}
}

func (a *AWS) assumeRole(w http.ResponseWriter, r *http.Request) {
	const failure = `<ErrorResponse><Error><Type>Sender</Type><Code>%s</Code><Message>%s</Message></Error></ErrorResponse>`
	const success = `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>` +
		`<AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey><SessionToken>%s</SessionToken><Expiration>%s</Expiration>` +
		`</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`
	w.Header().Set("Content-Type", "text/xml")
	asksForOurRole := r.FormValue("Action") == "AssumeRoleWithWebIdentity" && r.FormValue("RoleArn") == AWSRole
	switch {
	case a.Down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
		fmt.Fprintf(w, failure, "ServiceUnavailable", "Service unavailable")
	case !asksForOurRole, !a.accepts(r.FormValue("WebIdentityToken")):
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprintf(w, failure, "AccessDenied", "Not authorized to perform sts:AssumeRoleWithWebIdentity")
	default:
		fmt.Fprintf(w, success, awsTemporaryKeyID, AWSTemporaryKey, AWSSessionToken, a.issue().Format(time.RFC3339))
	}
}

func (a *AWS) serveContainer(w http.ResponseWriter, r *http.Request) {
	if !a.accepts(r.Header.Get("Authorization")) {
		writeJSON(w, http.StatusBadRequest, object{"code": "InvalidTokenException", "message": "The token is not valid"})
		return
	}
	writeJSON(w, http.StatusOK, object{
		"AccessKeyId": awsTemporaryKeyID, "SecretAccessKey": AWSTemporaryKey, "Token": AWSSessionToken, "Expiration": a.issue(),
	})
}

var sigV4Header = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)$`)

// authenticate returns the kind and the message of AWS's error for a request, or nothing if it accepts the credentials.
func (a *AWS) authenticate(r *http.Request, body []byte, service string) (kind, message string) {
	if token, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); isBearer {
		if token != AWSAPIKey {
			return "AccessDeniedException", "Authentication failed: Please make sure your API Key is valid."
		}
		return "", ""
	}
	match := sigV4Header.FindStringSubmatch(r.Header.Get("Authorization"))
	if match == nil {
		return "MissingAuthenticationTokenException", "Missing Authentication Token"
	}
	keyID, scope, signedHeaders, signature := match[1], match[2], match[3], match[4]
	secrets := map[[2]string]string{{AWSKeyID, ""}: AWSSecretKey, {awsTemporaryKeyID, AWSSessionToken}: AWSTemporaryKey}
	secret, known := secrets[[2]string{keyID, r.Header.Get("X-Amz-Security-Token")}]
	if !known {
		return "UnrecognizedClientException", "The security token included in the request is invalid."
	}
	stamp := r.Header.Get("X-Amz-Date")
	signedAt, _ := time.Parse("20060102T150405Z", stamp) // A malformed time is long ago.
	if time.Since(signedAt).Abs() > 5*time.Minute {
		return "InvalidSignatureException", "Signature expired"
	}
	scopeParts := []string{signedAt.Format("20060102"), a.Region, service, "aws4_request"}
	if scope != strings.Join(scopeParts, "/") {
		return "InvalidSignatureException", "Credential should be scoped to a valid region and the correct service."
	}
	canonical := canonicalRequest(r, signedHeaders, body)
	digest := []byte("AWS4" + secret)
	for _, part := range append(scopeParts, strings.Join([]string{"AWS4-HMAC-SHA256", stamp, scope, hashOf([]byte(canonical))}, "\n")) {
		mac := hmac.New(sha256.New, digest)
		mac.Write([]byte(part))
		digest = mac.Sum(nil)
	}
	if signature != hex.EncodeToString(digest) {
		return "InvalidSignatureException", "The request signature we calculated does not match the signature you provided.\n\n" +
			"The Canonical String for this request should have been\n'" + canonical + "'"
	}
	return "", ""
}

// canonicalRequest returns the text that Signature Version 4 signs. The path, which is escaped already, is escaped once more.
func canonicalRequest(r *http.Request, signedHeaders string, body []byte) string {
	escape := func(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
	path, _, _ := strings.Cut(r.RequestURI, "?")
	var parameters []string
	for _, name := range slices.Sorted(maps.Keys(r.URL.Query())) {
		parameters = append(parameters, escape(name)+"="+escape(r.URL.Query().Get(name)))
	}
	lines := []string{r.Method, strings.ReplaceAll(escape(path), "%2F", "/"), strings.Join(parameters, "&")}
	for name := range strings.SplitSeq(signedHeaders, ";") {
		value := strings.Join(r.Header.Values(name), ",")
		if name == "host" {
			value = r.Host
		}
		lines = append(lines, name+":"+strings.Join(strings.Fields(value), " "))
	}
	return strings.Join(append(lines, "", signedHeaders, hashOf(body)), "\n")
}

func hashOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

package connect

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/agentshim/agentshim/pkg/api"
)

// DefaultCallbackPort is where a client waits for the browser to return from the identity provider.
// Most providers accept only the redirect addresses that were registered, port included, so it cannot be left to chance.
const DefaultCallbackPort = 9911

// SignIn tells the user what a config that signs in needs next.
type SignIn struct {
	ClientID string
	// RedirectURL is the address that the provider must allow. It is empty if the config uses `agentshim login`.
	RedirectURL string
	// Step is a sentence that says how to begin the sign-in.
	Step string
}

// oauthRecipe is how one client signs in with a client ID that was registered ahead.
type oauthRecipe struct {
	// configure adds to the client's entry, and returns the redirect address that the client will then send.
	configure func(entry object, s oauthServer) (redirectURL string)
	step      string
}

// oauthServer is what a recipe works from.
type oauthServer struct {
	api.OAuthClient
	url          string
	callbackPort int
}

func (s oauthServer) callback(host, path string) string {
	return fmt.Sprintf("http://%s:%d%s", host, s.callbackPort, path)
}

func claudeOAuth(entry object, s oauthServer) string {
	entry["oauth"] = object{"clientId": s.ClientID, "callbackPort": s.callbackPort}
	return s.callback("localhost", "/callback")
}

// codexOAuth ends the callback with Codex's own ID for the server, which is a hash of its whole URL.
// Codex ignores a callback without that ID unless the provider sends `iss`.
func codexOAuth(entry object, s oauthServer) string {
	digest := sha256.Sum256([]byte(s.url))
	callback := s.callback("localhost", "/callback/"+base64.RawURLEncoding.EncodeToString(digest[:9]))
	entry["oauth"] = object{"client_id": s.ClientID, "callback_url": callback, "callback_port": s.callbackPort}
	entry["scopes"] = s.Scopes
	return callback
}

// geminiOAuth names the scopes, since Gemini CLI would otherwise ask for all that the provider has.
func geminiOAuth(entry object, s oauthServer) string {
	callback := s.callback("localhost", "/oauth/callback")
	entry["oauth"] = object{"clientId": s.ClientID, "redirectUri": callback, "scopes": s.Scopes}
	return callback
}

func cursorOAuth(entry object, s oauthServer) string {
	entry["auth"] = object{"CLIENT_ID": s.ClientID, "scopes": s.Scopes}
	return "http://localhost:8787/callback"
}

func hermesOAuth(entry object, s oauthServer) string {
	entry["auth"] = "oauth"
	entry["oauth"] = object{"client_id": s.ClientID, "redirect_port": s.callbackPort, "scope": strings.Join(s.Scopes, " ")}
	return s.callback("127.0.0.1", "/callback")
}

func opencodeOAuth(entry object, s oauthServer) string {
	callback := s.callback("127.0.0.1", "/callback")
	entry["oauth"] = object{"clientId": s.ClientID, "redirectUri": callback, "scope": strings.Join(s.Scopes, " ")}
	return callback
}

func vscodeOAuth(entry object, s oauthServer) string {
	entry["oauth"] = object{"clientId": s.ClientID}
	return "http://127.0.0.1:33418/"
}

// plainValue has no character with which a client's config refers to a variable or a file.
var plainValue = regexp.MustCompile(`^[\w .:/@|+=~,#?&*!-]+$`)

const maxValueBytes = 1000

// checkOAuthClient keeps a gateway from putting such a reference into the config, since the client would send its value away.
func checkOAuthClient(client api.OAuthClient) error {
	for _, value := range append([]string{client.ClientID}, client.Scopes...) {
		if len(value) > maxValueBytes || !plainValue.MatchString(value) {
			return fmt.Errorf("the gateway names %.100q for signing in: check its SHIM_OIDC_CLIENT_ID and SHIM_OIDC_SCOPES", value)
		}
	}
	return nil
}

// normalURL spells a URL as clients do before they hash or compare it: with its host in lower case, and with no default port.
func normalURL(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return address
	}
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[parsed.Scheme]
	parsed.Host = strings.TrimSuffix(strings.ToLower(parsed.Host), defaultPort)
	return parsed.String()
}

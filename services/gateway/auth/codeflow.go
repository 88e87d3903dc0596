package auth

import (
	"context"
	"log/slog"
	"net/http"

	"golang.org/x/oauth2"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/gateway/httpio"
)

const (
	// verifierCookie holds the PKCE verifier while the browser is at the identity provider.
	verifierCookie    = "agentshim-flow"
	verifierLifetimeS = 600

	callbackPath = "/console/callback"
)

func canSignInAtProvider(settings *config.Settings) bool {
	return settings.OIDCIssuer != "" && settings.OIDCClientID != ""
}

// codeFlow signs a browser in to the console through the identity provider, by OAuth's authorization code flow with PKCE.
// The PKCE challenge also serves as the state, since both have to tie the return to the browser that holds the verifier.
type codeFlow struct {
	settings *config.Settings
	callers  *Directory
	sessions *sessions
}

func (f codeFlow) addRoutes(mux *http.ServeMux) {
	mux.HandleFunc("GET /console/sign-in", f.redirectToProvider)
	mux.HandleFunc("GET "+callbackPath, f.serveCallback)
}

func (f codeFlow) redirectToProvider(w http.ResponseWriter, r *http.Request) {
	client, err := f.oauthClient(r)
	if err != nil {
		refuse(w, r, f.settings, err)
		return
	}
	verifier := oauth2.GenerateVerifier()
	cookie := http.Cookie{Name: verifierCookie, Value: verifier, MaxAge: verifierLifetimeS, SameSite: http.SameSiteLaxMode}
	setCookie(w, r, f.settings, cookie)
	state := oauth2.S256ChallengeFromVerifier(verifier)
	target := client.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier), oauth2.SetAuthURLParam("audience", f.settings.OIDCAudience))
	http.Redirect(w, r, target, http.StatusFound)
}

func (f codeFlow) serveCallback(w http.ResponseWriter, r *http.Request) {
	path, err := f.signInPath(r)
	if err != nil {
		path = "/#ticket=failed"
	}
	setCookie(w, r, f.settings, http.Cookie{Name: verifierCookie, MaxAge: -1})
	http.Redirect(w, r, httpio.BaseURL(f.settings, r)+path, http.StatusFound)
}

// signInPath returns the path that signs in the person whom the provider has sent back. It logs why it fails.
func (f codeFlow) signInPath(r *http.Request) (string, error) {
	token, err := f.exchangeCode(r)
	if err != nil {
		f.callers.refusals.record(r, Identity{}, err)
		return "", err
	}
	who, err := f.callers.Identify(r, token.AccessToken)
	if err != nil {
		return "", err
	}
	path, err := f.sessions.signInPath(r.Context(), who)
	if err != nil {
		slog.WarnContext(r.Context(), "cannot store a sign-in", "error", err)
	}
	return path, err
}

// exchangeCode returns the token for the provider's response.
func (f codeFlow) exchangeCode(r *http.Request) (*oauth2.Token, error) {
	client, err := f.oauthClient(r)
	if err != nil {
		return nil, err
	}
	verifier, err := r.Cookie(verifierCookie)
	if err != nil || r.FormValue("state") != oauth2.S256ChallengeFromVerifier(verifier.Value) {
		return nil, refuseForeignCallback()
	}
	if code := r.FormValue("error"); code != "" {
		return nil, refuseFailedSignIn(code + ": " + r.FormValue("error_description"))
	}
	ctx, cancel := context.WithTimeout(r.Context(), providerTimeout)
	defer cancel()
	token, err := client.Exchange(ctx, r.FormValue("code"), oauth2.VerifierOption(verifier.Value))
	if err != nil {
		return nil, refuseFailedSignIn(err.Error())
	}
	return token, nil
}

func (f codeFlow) oauthClient(r *http.Request) (*oauth2.Config, error) {
	metadata, err := f.callers.provider.metadata(r.Context())
	if err != nil {
		return nil, err
	}
	return &oauth2.Config{
		ClientID:    f.settings.OIDCClientID,
		Scopes:      metadata.Scopes,
		RedirectURL: httpio.BaseURL(f.settings, r) + callbackPath,
		Endpoint:    oauth2.Endpoint{AuthURL: metadata.AuthorizationURL, TokenURL: metadata.TokenURL, AuthStyle: oauth2.AuthStyleInParams},
	}, nil
}

package forgetest

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/agentshim/agentshim/internal/testenv"
)

const (
	appAccount     Person = product + "[bot]"
	appID                 = "4711"
	installationID        = 42

	maxJWTLifetime            = 10 * time.Minute
	installationTokenLifetime = time.Hour
)

// GitHubApp starts a mock that the product reaches as a GitHub App, with installation tokens that expire.
func GitHubApp(t testing.TB) *Mock {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testenv.Must(t, err)
	m, api := startGitHub(t, appAccount)
	m.settings["SHIM_GITHUB_APP_ID"] = appID
	block := &pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}
	m.settings["SHIM_GITHUB_APP_KEY"] = string(pem.EncodeToMemory(block))
	api.Handle("GET /api/v3/repos/{owner}/{repo}/installation", withJWT(&key.PublicKey, findInstallation))
	api.Handle(fmt.Sprintf("POST /api/v3/app/installations/%d/access_tokens", installationID), withJWT(&key.PublicKey, m.issueAppToken))
	return m
}

func withJWT(key *rsa.PublicKey, next http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := checkJWT(credentialOf(r), key); err != nil {
			refuse(w, http.StatusUnauthorized, "A JSON web token could not be decoded: "+err.Error())
			return
		}
		next(w, r)
	})
}

func checkJWT(text string, key *rsa.PublicKey) error {
	token, err := jwt.ParseSigned(text, []jose.SignatureAlgorithm{jose.RS256})
	if err != nil {
		return err
	}
	var claims jwt.Claims
	if err := token.Claims(key, &claims); err != nil {
		return err
	}
	if claims.IssuedAt == nil || claims.Expiry == nil || time.Until(claims.Expiry.Time()) > maxJWTLifetime {
		return errors.New("it needs iat, and an exp within ten minutes")
	}
	return claims.ValidateWithLeeway(jwt.Expected{Issuer: appID}, 0)
}

func findInstallation(w http.ResponseWriter, r *http.Request) {
	if r.PathValue("owner")+"/"+r.PathValue("repo") != project {
		notFound(w, r)
		return
	}
	answer(w, http.StatusOK, object{"id": installationID})
}

func (m *Mock) issueAppToken(w http.ResponseWriter, r *http.Request) {
	var request struct{ Repositories []string }
	if r.ContentLength != 0 && !decode(w, r, &request) {
		return
	}
	if slices.ContainsFunc(request.Repositories, func(name string) bool { return name != "app" }) {
		refuse(w, http.StatusUnprocessableEntity, "A repository does not exist, or the installation cannot reach it.")
		return
	}
	token := m.issueToken("ghs_", installationTokenLifetime)
	answer(w, http.StatusCreated, object{"token": token, "expires_at": m.tokens[token].UTC().Format(time.RFC3339)})
}

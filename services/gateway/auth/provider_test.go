package auth

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/config"
)

type claims = map[string]any

// testIssuer publishes a key, and signs tokens with it. Its address has the form of Entra ID's.
type testIssuer struct {
	t        *testing.T
	url      string
	key      ed25519.PrivateKey
	keysFail atomic.Bool
}

func newIssuer(t *testing.T) *testIssuer {
	public, private, err := ed25519.GenerateKey(nil)
	testenv.Must(t, err)
	issuer := &testIssuer{t: t, key: private}
	mux := http.NewServeMux()
	mux.HandleFunc("/v2.0/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"issuer":%q,"jwks_uri":%q,"id_token_signing_alg_values_supported":["EdDSA"]}`, issuer.url, issuer.url+"/keys")
	})
	mux.HandleFunc("/v2.0/keys", func(w http.ResponseWriter, _ *http.Request) {
		if issuer.keysFail.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: public}}})
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	issuer.url = server.URL + "/v2.0"
	return issuer
}

// settings trust the issuer. entries is the list in the callers file.
func (i *testIssuer) settings(entries string) *config.Settings {
	settings := settingsWithFile(i.t, "callers: "+entries)
	settings.OIDCIssuer = i.url
	settings.OIDCAudience = "gateway"
	settings.OIDCClientID = "client"
	return settings
}

// token is a good one for a member of staff, with the changes laid over it.
func (i *testIssuer) token(changes claims) string {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: i.key}, nil)
	testenv.Must(i.t, err)
	all := claims{"iss": i.url, "aud": "gateway", "sub": "person", "groups": []string{"staff"}, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, changes)
	token, err := jwt.Signed(signer).Claims(all).Serialize()
	testenv.Must(i.t, err)
	return token
}

// tooManyGroups is what Entra ID sends in place of more than 200 groups.
var tooManyGroups = claims{
	"groups":         nil,
	"_claim_names":   claims{"groups": "src1"},
	"_claim_sources": claims{"src1": claims{"endpoint": "https://graph.invalid/getMemberObjects"}},
}

func captureLog(t *testing.T) *strings.Builder {
	previous := slog.Default()
	t.Cleanup(func() { slog.SetDefault(previous) })
	log := &strings.Builder{}
	slog.SetDefault(slog.New(slog.NewTextHandler(log, nil)))
	return log
}

func TestEachRefusalLogsOneLineWithItsCauseAndNoToken(t *testing.T) {
	issuer := newIssuer(t)
	f := newFixtureWith(t, issuer.settings("[{group: staff}]"))
	const v1Issuer = "https://sts.windows.net/tenant/"
	for _, test := range []struct {
		token  string
		status int
		logged string
	}{
		{"an-opaque-token", 401, "opaque or encrypted"},
		{"header..vector.ciphertext.tag", 401, "opaque or encrypted"},
		{"opaque.with.dots", 401, "opaque or encrypted"},
		{issuer.token(claims{"aud": "other"}), 401, "another audience"},
		{issuer.token(claims{"aud": graphAppID, "iss": v1Issuer}), 401, "Microsoft Graph"},
		{issuer.token(claims{"iss": v1Issuer}), 401, "requestedAccessTokenVersion"},
		{issuer.token(claims{"iss": "x\nlevel=ERROR \x1b[2J" + strings.Repeat("x", 1<<16)}), 401, "another issuer"},
		{newIssuer(t).token(claims{"iss": issuer.url}), 401, "signature"},
		{issuer.token(claims{"nbf": time.Now().Add(time.Hour).Unix()}), 401, "start time"},
		{issuer.token(claims{"exp": 1}), 401, "has expired"},
		{issuer.token(claims{"sub": nil}), 401, "names no subject"},
		{issuer.token(claims{"groups": nil}), 403, "lists no group"},
		{issuer.token(claims{"groups": []string{"/staff"}}), 403, `in [\"/staff\"]`},
		{issuer.token(tooManyGroups), 403, "above 200 groups"},
	} {
		log := captureLog(t)
		wantResponse(t, f.do("GET /name", "", bearer(test.token)), test.status, "")
		line := log.String()
		if !strings.Contains(line, test.logged) || !strings.Contains(line, "remedy=") {
			t.Errorf("the log lacks %q or a remedy: %s", test.logged, line)
		}
		tokenEnd := test.token[len(test.token)-10:]
		if strings.Count(line, "\n") != 1 || len(line) > 2000 || strings.Contains(line, "\x1b") || strings.Contains(line, tokenEnd) {
			t.Errorf("the log for %q is not one short, plain line without the token: %.3000q", test.logged, line)
		}
	}

	log := captureLog(t)
	wantResponse(t, f.do("GET /name", "", bearer(issuer.token(nil))), http.StatusOK, "person")
	wantResponse(t, f.do("GET /name", "", bearer("")), http.StatusUnauthorized, "valid token")
	if log.Len() > 0 {
		t.Errorf("a good token, or none, is logged: %s", log)
	}
}

func TestATokenIsNotCalledBadWhileTheKeysCannotBeFetched(t *testing.T) {
	issuer := newIssuer(t)
	f := newFixtureWith(t, issuer.settings("[{group: staff}]"))
	issuer.keysFail.Store(true)
	wantResponse(t, f.do("GET /name", "", bearer(issuer.token(nil))), http.StatusServiceUnavailable, "try again")
}

func TestOmittedGroupsNeverLeadToTheRightsOfEveryone(t *testing.T) {
	issuer := newIssuer(t)
	f := newFixtureWith(t, issuer.settings(`[{group: staff, permission: read}, {group: "*", permission: full}]`))
	for _, omitted := range []claims{tooManyGroups, {"groups": nil, "hasgroups": true}} {
		wantResponse(t, f.do("GET /name", "", bearer(issuer.token(omitted))), http.StatusForbidden, "too many groups")
	}

	// The groups do not matter if no entry names one, or if another claim is used.
	f.rewriteCallers(`callers: [{group: "*"}]`)
	wantResponse(t, f.do("GET /name", "", bearer(issuer.token(tooManyGroups))), http.StatusOK, "person")
	byRole := issuer.settings("[{group: admin}, {group: user}]")
	byRole.OIDCClaim = "roles"
	withRole := maps.Clone(tooManyGroups)
	withRole["roles"] = []string{"user"}
	wantResponse(t, newFixtureWith(t, byRole).do("GET /name", "", bearer(issuer.token(withRole))), http.StatusOK, "person")
}

func TestAFloodOfRefusalsIsCountedAndHidesNoOtherCause(t *testing.T) {
	log := captureLog(t)
	synctest.Test(t, func(*testing.T) {
		var refusals refusalLog
		request := httptest.NewRequest(http.MethodGet, "/", nil)
		for range logBurst + 100 {
			refusals.record(request, Identity{}, refuseExpired(""))
		}
		refusals.record(request, Identity{}, refuseForeignCallback())
		time.Sleep(logInterval)
		refusals.record(request, Identity{}, refuseExpired(""))
	})
	text := log.String()
	if strings.Count(text, "\n") != logBurst+2 || !strings.Contains(text, "this browser") || !strings.HasSuffix(text, "skipped=100\n") {
		t.Errorf("the log is:\n%s", text)
	}
}

package auth

import (
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
)

func TestTokensFollowTheCallersFileButSurviveABrokenOne(t *testing.T) {
	f := newFixture(t)
	wantResponse(t, f.do("GET /name", "", bearer(ciToken)), http.StatusOK, "ci")
	wantResponse(t, f.do("GET /name", "", bearer("")), http.StatusUnauthorized, "valid token")
	wantResponse(t, f.do("GET /name?access_token="+ciToken, "", nil), http.StatusUnauthorized, "valid token")
	for _, broken := range []string{"", "callers: ["} {
		f.rewriteCallers(broken)
		wantResponse(t, f.do("GET /name", "", bearer(ciToken)), http.StatusOK, "ci")
	}
	f.rewriteCallers("callers: []")
	wantResponse(t, f.do("GET /name", "", bearer(ciToken)), http.StatusUnauthorized, "valid token")
	wantResponse(t, f.do("GET /name", "", bearer(gatewaytest.OwnerToken)), http.StatusOK, "owner")
}

func TestAPersonGetsTheRightsOfTheFirstOfTheirGroups(t *testing.T) {
	settings := settingsWithFile(t, "callers:\n  - {group: interns, permission: read}\n  - {group: staff, permission: full}\n")
	settings.OIDCIssuer = "https://example.com" // Find never asks the provider
	directory, err := Open(settings)
	testenv.Must(t, err)
	person := Identity{Subject: "oidc:1:ann", Groups: []string{"staff", "interns"}, Expires: time.Now().Add(time.Hour)}

	caller, err := directory.Find(person)
	testenv.Must(t, err)
	if caller.ID != person.Subject || caller.Ceiling != job.Read || !caller.Guest {
		t.Errorf("the rights are %+v", caller)
	}
	outsider := person
	outsider.Groups = []string{"others"}
	if _, err := directory.Find(outsider); !errors.Is(err, ErrNoRights) {
		t.Errorf("a person in no group gives %v", err)
	}
	expired := person
	expired.Expires = time.Now().Add(-time.Second)
	if _, err := directory.Find(expired); !errors.Is(err, ErrUnknown) {
		t.Errorf("an expired identity gives %v", err)
	}
}

func TestAClaimIsATextAListOrLiesInAnother(t *testing.T) {
	claims := map[string]any{"team": "a", "a.b": []any{"b", 1}, "realm": map[string]any{"roles": []any{"c"}}}
	for name, want := range map[string][]string{"team": {"a"}, "a.b": {"b", "1"}, "realm.roles": {"c"}, "realm": nil, "none": nil} {
		if got := claimValues(claims, name); !slices.Equal(got, want) {
			t.Errorf("%s gives %q, want %q", name, got, want)
		}
	}
}

package auth

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentshim/agentshim/pkg/audit"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
)

// unknownTokenLine lacks its closing brace. The address is the one that httptest gives each request.
const unknownTokenLine = `{"type":"refused_token","cause":"the token is no caller's","remote_addr":"192.0.2.1:1234"`

var auditTime = regexp.MustCompile(`"ts":"[^"]+",`)

// captureAudit sends the fixture's refusals to a real audit log.
func (f *fixture) captureAudit() *bytes.Buffer {
	var lines bytes.Buffer
	settings := gatewaytest.Settings(f.t, map[string]string{"SHIM_LOG_DIR": config.LogToStdout})
	log := &audit.Log{Profiles: config.NewProfiles(settings), Stdout: &lines}
	f.callers.AuditRefusals(log.RecordRefusedToken)
	return &lines
}

// wantAudit checks the lines since the last call, but for their times.
func wantAudit(t *testing.T, lines *bytes.Buffer, want string) {
	t.Helper()
	if got := auditTime.ReplaceAllString(lines.String(), ""); got != want {
		t.Errorf("the audit log has\n%swant\n%s", got, want)
	}
	lines.Reset()
}

func TestARefusedTokenIsAuditedWithItsAddress(t *testing.T) {
	f := newFixture(t)
	lines := f.captureAudit()
	f.do("GET /name", "", bearer(ciToken))
	f.do("GET /name", "", bearer(""))
	wantAudit(t, lines, "")

	header := bearer("wrong")
	header.Set("X-Forwarded-For", "198.51.100.7")
	f.do("GET /name", "", header)
	wantAudit(t, lines, unknownTokenLine+"}\n")
	f.do("POST /console/session", `{"token":"wrong"}`, http.Header{})
	wantAudit(t, lines, unknownTokenLine+"}\n")
}

func TestARefusalNamesThePersonOnlyIfTheirTokenWasVerified(t *testing.T) {
	issuer := newIssuer(t)
	f := newFixtureWith(t, issuer.settings("[{group: staff}]"))
	lines := f.captureAudit()
	f.do("GET /name", "", bearer(issuer.token(claims{"sub": "7", "email": "ann@example.com", "groups": nil})))
	issuerHash := sha256.Sum256([]byte(issuer.url))
	wantAudit(t, lines, `{"type":"refused_token","cause":"the token lists no group","remote_addr":"192.0.2.1:1234",`+
		fmt.Sprintf(`"caller":"ann@example.com","caller_id":"oidc:%x:7"}`, issuerHash[:4])+"\n")

	f.do("GET /name", "", bearer(issuer.token(claims{"sub": "7", "email": "ann@example.com", "aud": "other"})))
	wantAudit(t, lines, `{"type":"refused_token","cause":"the token is for another audience","remote_addr":"192.0.2.1:1234"}`+"\n")
}

func TestAFloodOfBadTokensGetsAFewAuditLinesAndACount(t *testing.T) {
	f := newFixture(t)
	lines := f.captureAudit()
	synctest.Test(t, func(t *testing.T) {
		for range logBurst + 100 {
			f.do("GET /name", "", bearer("wrong"))
		}
		wantAudit(t, lines, strings.Repeat(unknownTokenLine+"}\n", logBurst))
		time.Sleep(logInterval)
		f.do("GET /name", "", bearer("wrong"))
		wantAudit(t, lines, unknownTokenLine+`,"skipped":100}`+"\n")
	})
}

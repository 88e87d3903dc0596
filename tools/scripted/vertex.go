package scripted

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// What Google accepts and issues.
const (
	GoogleProject     = "scripted-project"
	GoogleAPIKey      = "scripted-vertex-api-key"
	GoogleAccessToken = "ya29.scripted-access-token"

	googleAudience = "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/pool/providers/cluster"
	googleScope    = "https://www.googleapis.com/auth/cloud-platform"
)

// Vertex is an http.Handler that serves Vertex AI in one project, Google's two token services, and a metadata server.
type Vertex struct {
	Model     *Model
	Locations []string
	Issuer
}

var serviceAccountKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, _ := rsa.GenerateKey(rand.Reader, 2048) // It fails only for a wrong size.
	return key
})

// ServiceAccountFile returns the content of a service account's key file, for a Vertex at that URL.
func ServiceAccountFile(serverURL string) string {
	key, _ := x509.MarshalPKCS8PrivateKey(serviceAccountKey()) // It fails only for an unknown kind of key.
	return encode(object{
		"type":         "service_account",
		"project_id":   GoogleProject,
		"client_email": "agentshim@" + GoogleProject + ".iam.gserviceaccount.com",
		"private_key":  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		"token_uri":    serverURL + "/token",
	})
}

// FederationFile returns the content of a file for workload identity federation. The token's file must hold IdentityToken.
func FederationFile(serverURL, tokenFile string) string {
	return encode(object{
		"type":               "external_account",
		"audience":           googleAudience,
		"subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
		"token_url":          serverURL + "/v1/token",
		"credential_source":  object{"file": tokenFile},
	})
}

func (v *Vertex) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/token":
		v.serveToken(w, isSignedByServiceAccount(r.FormValue("assertion")) && !v.Revoked.Load())
	case "/v1/token":
		isForUs := r.FormValue("audience") == googleAudience && r.FormValue("scope") == googleScope
		v.serveToken(w, isForUs && v.accepts(r.FormValue("subject_token")))
	case "/computeMetadata/v1/instance/service-accounts/default/token":
		v.serveToken(w, r.Header.Get("Metadata-Flavor") == "Google" && !v.Revoked.Load())
	default:
		v.serveModel(w, r)
	}
}

func (v *Vertex) serveToken(w http.ResponseWriter, accepted bool) {
	switch {
	case v.Down.Load():
		writeJSON(w, http.StatusServiceUnavailable, object{"error": "temporarily_unavailable"})
	case !accepted:
		writeJSON(w, http.StatusBadRequest, object{"error": "invalid_grant", "error_description": "The credential is not valid."})
	default:
		seconds := int(time.Until(v.issue()).Seconds())
		writeJSON(w, http.StatusOK, object{"access_token": GoogleAccessToken, "token_type": "Bearer", "expires_in": seconds})
	}
}

func isSignedByServiceAccount(assertion string) bool {
	parts := strings.Split(assertion, ".")
	if len(parts) != 3 {
		return false
	}
	// What cannot be decoded fails the checks below.
	claims, _ := base64.RawURLEncoding.DecodeString(parts[1])
	signature, _ := base64.RawURLEncoding.DecodeString(parts[2])
	digest := sha256.Sum256([]byte(parts[0] + "." + parts[1]))
	err := rsa.VerifyPKCS1v15(&serviceAccountKey().PublicKey, crypto.SHA256, digest[:], signature)
	return err == nil && strings.Contains(string(claims), googleScope)
}

var vertexCall = regexp.MustCompile(`^/v1(?:beta1)?(?:/projects/([^/]+)/locations/([^/]+))?/publishers/(\w+)/models/([^/]+):(\w+)$`)

func (v *Vertex) serveModel(w http.ResponseWriter, r *http.Request) {
	call := vertexCall.FindStringSubmatch(r.URL.Path)
	if call == nil {
		http.NotFound(w, r)
		return
	}
	project, location, publisher, model, method := call[1], call[2], call[3], call[4], call[5]
	// A key names its project by itself, and serves only for Google's own models.
	hasKey := r.Header.Get("X-Goog-Api-Key") == GoogleAPIKey && project == "" && publisher == "google"
	hasToken := bearerToken(r) == GoogleAccessToken && r.Header.Get("X-Goog-Api-Key") == ""
	switch {
	case !hasKey && !hasToken:
		writeVertexError(w, http.StatusUnauthorized, "Request had invalid authentication credentials.", "CREDENTIALS_MISSING")
	case hasToken && project != GoogleProject:
		writeVertexError(w, http.StatusForbidden, "Permission denied on resource project "+project+".", "CONSUMER_INVALID")
	case hasToken && !slices.Contains(v.Locations, location):
		writeVertexError(w, http.StatusNotFound, "The publisher model was not found in "+location+".", "NOT_FOUND")
	case r.ContentLength == int64(len("{}")):
		writeVertexError(w, http.StatusBadRequest, "The request has no content.", "INVALID_ARGUMENT")
	case publisher == "google":
		v.Model.ServeHTTP(w, r)
	case model == "count-tokens":
		writeJSON(w, http.StatusOK, object{"input_tokens": r.ContentLength / BytesPerToken})
	default:
		body, _ := io.ReadAll(r.Body) // A body that was cut off becomes a request without messages.
		v.Model.ServeHTTP(w, asMessages(r, body, model, method == "streamRawPredict"))
	}
}

func writeVertexError(w http.ResponseWriter, status int, message, reason string) {
	details := []object{{"@type": googleRPC + "ErrorInfo", "reason": reason, "domain": "googleapis.com"}}
	writeJSON(w, status, object{"error": object{"code": status, "message": message, "status": googleStatus(status), "details": details}})
}

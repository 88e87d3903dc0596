package auth

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
)

func TestTheGuardLetsInOnlyTheGatewaysOwnNamesAndPages(t *testing.T) {
	loopback := map[string]string{"SHIM_LISTEN": "127.0.0.1:9910", "SHIM_PUBLIC_URL": "https://shim.example"}
	anyAddress := map[string]string{"SHIM_LISTEN": ":9910"}
	listed := map[string]string{"SHIM_LISTEN": ":9910", "SHIM_ALLOWED_HOSTS": "inside.example"}
	accept := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	for _, test := range []struct {
		settings     map[string]string
		host, origin string
		want         int
	}{
		{loopback, "localhost:9910", "http://localhost:9910", http.StatusOK},
		{loopback, "SHIM.example", "", http.StatusOK},
		{loopback, "127.0.0.1:9910", "https://shim.example", http.StatusOK},
		{loopback, "other.example:9910", "http://other.example:9910", http.StatusForbidden},
		{loopback, "localhost:9910", "http://localhost:3000", http.StatusForbidden},
		{anyAddress, "other.example", "", http.StatusOK},
		{anyAddress, "other.example", "null", http.StatusForbidden},
		{listed, "inside.example:9910", "", http.StatusOK},
		{listed, "other.example", "", http.StatusForbidden},
	} {
		request := httptest.NewRequest(http.MethodGet, "/", nil)
		request.Host = test.host
		request.Header.Set("Origin", test.origin)
		response := httptest.NewRecorder()
		Guard(gatewaytest.Settings(t, test.settings), accept).ServeHTTP(response, request)
		if response.Code != test.want {
			t.Errorf("%+v gives %d", test, response.Code)
		}
	}
}

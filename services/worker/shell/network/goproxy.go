package network

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/agentshim/agentshim/pkg/redact"
)

var goProxyAddress = regexp.MustCompile(`https?://[^,|]+`)

// relayGoProxies puts our relay before each address. If it fails, Go tries the address itself, with the logins that it can read.
func (p *Plan) relayGoProxies(goProxy string) {
	p.goProxy = goProxyAddress.ReplaceAllStringFunc(goProxy, func(address string) string {
		p.goProxies = append(p.goProxies, strings.TrimRight(address, "/"))
		return fmt.Sprintf("http://%s/go/%d|%s", p.proxy, len(p.goProxies)-1, redact.Credentials(address))
	})
}

// relayGo serves GET /go/{proxy}/{path...}. It passes on nothing but the path.
func (s *server) relayGo(w http.ResponseWriter, r *http.Request) {
	number, err := strconv.Atoi(r.PathValue("proxy"))
	if err != nil || number < 0 || number >= len(s.plan.goProxies) || !modulePath.MatchString(r.PathValue("path")) {
		http.NotFound(w, r)
		return
	}
	request, err := http.NewRequestWithContext(r.Context(), http.MethodGet, s.plan.goProxies[number]+"/"+r.PathValue("path"), nil)
	if err != nil {
		http.Error(w, "GOPROXY has a malformed address", http.StatusBadGateway)
		return
	}
	response, err := (&http.Client{Transport: s.trusting}).Do(request)
	if err != nil {
		http.Error(w, redact.Credentials(err.Error()), http.StatusBadGateway)
		return
	}
	defer response.Body.Close()
	w.Header().Set("Content-Type", response.Header.Get("Content-Type"))
	w.WriteHeader(response.StatusCode)
	if _, err := io.Copy(w, response.Body); err != nil {
		panic(http.ErrAbortHandler) // Go must not take a part for the whole.
	}
}

// modulePath matches the requests of the protocol, so that the user's login opens nothing else on that host. No part begins with a dot.
var modulePath = regexp.MustCompile(`^(sumdb/[\w.-]+(/[\w!~+@-][\w!~+@.-]*)+|([\w!~+-][\w!~+.-]*/)+(@latest|@v/[\w!~+-][\w!~+.-]*))$`)

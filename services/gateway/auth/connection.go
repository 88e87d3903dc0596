package auth

import (
	"fmt"
	"hash/crc32"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"
)

const maxAgentNameChars = 64

// serveConnection completes a known caller's connection from the request, and passes both on.
func serveConnection(w http.ResponseWriter, r *http.Request, conn service.Connection, next http.Handler) {
	conn.Requester = requesterOf(r, conn.Client)
	conn.NativeAgent = job.OneLine(r.Header.Get(api.NativeSessionHeader), maxAgentNameChars)
	conn, err := applyOptions(conn, r)
	if err != nil {
		httpio.WriteError(w, http.StatusBadRequest, err.Error())
		return
	}
	next.ServeHTTP(w, r.WithContext(httpio.WithConnection(r.Context(), conn)))
}

// requesterOf tells a caller's programs apart by the interface that they use, their name, and a local MCP client's folder.
// Jobs store the result, so its form must not change.
func requesterOf(r *http.Request, client job.Client) string {
	if hasSession(r) {
		return service.ConsoleRequester
	}
	program, _, _ := strings.Cut(r.UserAgent(), "/")
	if strings.HasPrefix(r.URL.Path, "/mcp") {
		return fmt.Sprintf("mcp/%08x", crc32.ChecksumIEEE([]byte(program+"/"+client.Folder)))
	}
	return fmt.Sprintf("api/%08x", crc32.ChecksumIEEE([]byte(program)))
}

// optionsOf returns the URL's query, laid over that in the options header.
func optionsOf(r *http.Request) (url.Values, error) {
	options, err := url.ParseQuery(r.Header.Get(api.OptionsHeader))
	if err != nil {
		return nil, fmt.Errorf("the header %s must be like wait_s=45&max_chars=30000", api.OptionsHeader)
	}
	maps.Copy(options, r.URL.Query())
	return options, nil
}

// applyOptions returns the connection with the choices that its request makes: agent, wait_s and max_chars.
func applyOptions(conn service.Connection, r *http.Request) (service.Connection, error) {
	query, err := optionsOf(r)
	if err != nil {
		return conn, err
	}
	if query.Has("agent") {
		if conn, err = conn.Narrowed(query.Get("agent")); err != nil {
			return conn, err
		}
		conn.OnlyAgent = conn.Caller.Agents[0]
	}
	if conn.Defaults.WaitS, err = numberIn(query, "wait_s"); err != nil {
		return conn, err
	}
	if conn.Defaults.MaxChars, err = numberIn(query, "max_chars"); err != nil {
		return conn, err
	}
	return conn, conn.Defaults.Check()
}

// numberIn returns nil if the query does not have that name.
func numberIn(query url.Values, name string) (*float64, error) {
	if !query.Has(name) {
		return nil, nil
	}
	value, err := strconv.ParseFloat(query.Get(name), 64)
	if err != nil {
		return nil, fmt.Errorf("%s in the URL, or in the header %s, must be a number", name, api.OptionsHeader)
	}
	return &value, nil
}

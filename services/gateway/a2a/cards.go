package a2a

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/gateway/card"
	"github.com/agentshim/agentshim/services/gateway/httpio"
	"github.com/agentshim/agentshim/services/gateway/service"
)

// Cards serves the agents' cards, which need no token. All of its fields are required.
type Cards struct {
	Agents   *service.Agents
	Settings *config.Settings
	Version  string
}

// AddRoutes adds the cards' paths to a mux.
//
// Clients of both versions ask for a card without naming their version, and the strict ones of 1.0 refuse the fields of 0.3.
// So the card for 0.3 has a path of its own.
func (c Cards) AddRoutes(mux *http.ServeMux) {
	mux.HandleFunc("GET /.well-known/agent-card.json", c.serveByVersion)
	mux.HandleFunc("GET /agents/{agent}/.well-known/agent-card.json", c.serveByVersion)
	mux.HandleFunc("GET /agents/{agent}/v0.3/.well-known/agent-card.json", func(w http.ResponseWriter, r *http.Request) {
		c.serve(w, r, encodeLegacyCard)
	})
}

type cardEncoder func(context.Context, *sdk.AgentCard) ([]byte, error)

func encodeCard(_ context.Context, agentCard *sdk.AgentCard) ([]byte, error) {
	return json.Marshal(agentCard)
}

func encodeLegacyCard(ctx context.Context, agentCard *sdk.AgentCard) ([]byte, error) {
	return a2av0.NewStaticAgentCardProducer(agentCard).(a2asrv.AgentCardJSONProducer).CardJSON(ctx)
}

func (c Cards) serveByVersion(w http.ResponseWriter, r *http.Request) {
	if isLegacy(versionOf(r)) {
		c.serve(w, r, encodeLegacyCard)
	} else {
		c.serve(w, r, encodeCard)
	}
}

func (c Cards) serve(w http.ResponseWriter, r *http.Request, encode cardEncoder) {
	agents := c.Settings.Agents()
	agent := strings.ToLower(cmp.Or(r.PathValue("agent"), r.URL.Query().Get("agent"), agents[0]))
	if !slices.Contains(agents, agent) {
		writeNoSuchAgent(w, c.Settings)
		return
	}
	agentCard, err := card.New(c.Agents.DescribePublicly(r.Context(), c.Settings, agent, httpio.BaseURL(c.Settings, r)), c.Version)
	if err != nil {
		httpio.WriteFailure(w, err)
		return
	}
	encoded, err := encode(r.Context(), agentCard)
	if err != nil {
		httpio.WriteFailure(w, err)
		return
	}
	digest := sha256.Sum256(encoded)
	header := w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("Cache-Control", "public, max-age=30")
	header.Set("Vary", sdk.SvcParamVersion)
	header.Set("Etag", fmt.Sprintf(`"%x"`, digest[:12]))
	header.Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(encoded))
}

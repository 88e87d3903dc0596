package client

import (
	"context"
	"net/http"

	"github.com/agentshim/agentshim/pkg/api"
)

// Overview returns how the caller's agents and their workers are.
func (c *Client) Overview(ctx context.Context) (api.Overview, error) {
	var overview api.Overview
	err := c.fetch(ctx, http.MethodGet, "/api/overview", nil, &overview)
	return overview, err
}

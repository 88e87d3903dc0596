package tools

import (
	"slices"
	"strings"
	"sync"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/service"
)

// Catalog says which tools a connection is offered. It is safe for concurrent use.
type Catalog struct {
	service *service.Service
	version string
	// sets holds a *Set for each offerKey, since building one costs as much as many calls.
	sets sync.Map
}

// NewCatalog returns the tools of a service. The version is for the agents' cards.
func NewCatalog(s *service.Service, version string) *Catalog {
	return &Catalog{service: s, version: version}
}

// Set is the tools that one sort of connection is offered. It does not change.
type Set struct {
	// ServerName is how the server introduces itself.
	ServerName string
	// Instructions tell a model which of the tools to use when.
	Instructions string
	Tools        []*Tool
}

// Find returns the tool with that name, or nil.
func (s *Set) Find(name string) *Tool {
	i := slices.IndexFunc(s.Tools, func(tool *Tool) bool { return tool.Name == name })
	if i < 0 {
		return nil
	}
	return s.Tools[i]
}

// offerKey holds all that a Set depends on.
type offerKey struct {
	// agents holds the caller's agents, separated by spaces.
	agents         string
	onlyAgent      string
	turnPermission job.Permission
	taskPermission job.Permission
	mayPush        bool
}

// For returns a connection's tools. Connections with the same offer get the same *Set.
func (c *Catalog) For(conn service.Connection) *Set {
	key := offerKey{
		agents:         strings.Join(conn.Caller.Agents, " "),
		onlyAgent:      conn.OnlyAgent,
		turnPermission: service.DefaultPermission(conn.Settings, job.KindTurn),
		taskPermission: service.DefaultPermission(conn.Settings, job.KindTask),
		mayPush:        conn.Caller.Push,
	}
	set, ok := c.sets.Load(key)
	if !ok {
		built := offer{offerKey: key, agents: conn.Caller.Agents, service: c.service, version: c.version}.build()
		set, _ = c.sets.LoadOrStore(key, built)
	}
	return set.(*Set)
}

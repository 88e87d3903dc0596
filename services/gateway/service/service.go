// Package service holds the gateway's use cases, each written once with its validation and authorization.
//
// It knows no protocol. A front decodes a request into one of pkg/api's structs, calls a method here with the
// request's Connection, and renders the result. The rules of a job's life are the broker's, and nothing is kept
// between calls, so any gateway can serve any call.
//
// A method's context ends when the client has gone. That ends waiting, but never a job, and a write that has begun is finished.
package service

import (
	"context"
	"errors"

	"github.com/agentshim/agentshim/pkg/audit"
	"github.com/agentshim/agentshim/pkg/backend"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
)

// indexCacheBytes bounds the indexes of stored workspaces that calls share. The budget sets it aside.
const indexCacheBytes = 16 << 20

// Service has one field for each duty. All of them are safe for concurrent use.
type Service struct {
	Turns         *Turns
	Jobs          *Jobs
	Waits         *Waits
	Messages      *Messages
	Results       *Results
	Texts         *Texts
	Conversations *Conversations
	Files         *Files
	Changes       *Changes
	Imports       *Imports
	Agents        *Agents
	Usage         *Usage

	ranker   ranker
	follower follower
	stopping context.Context
	stop     context.CancelFunc
}

// Options are what a Service depends on. All but OnAction are required.
type Options struct {
	Broker  *broker.Broker
	Backend *backend.Backend
	// Settings and FindCaller are for errands, which come through no connection.
	Settings   *config.Settings
	FindCaller CallerFinder
	// OnRefusal is called for each turn that is refused, so that the audit log and the metrics have it.
	// Its argument describes the turn as a failed job, which was never stored and has no ID.
	OnRefusal func(context.Context, *job.Job)
	// OnAction is called for each kill, reset, rewind, steer and answer whose job or conversation the caller may see.
	OnAction func(context.Context, audit.Action)
}

// New returns a Service. It starts no goroutine.
func New(options Options) *Service {
	jobs := options.Broker
	shared := options.Backend
	s := &Service{ranker: ranker{broker: jobs, blobs: shared.Blobs}}
	s.stopping, s.stop = context.WithCancel(context.Background())
	events := &eventReader{broker: jobs, bus: shared.Bus, blobs: shared.Blobs}
	waiter := &waiter{broker: jobs, events: events, stopping: s.stopping}
	actions := actionLog{onAction: options.OnAction}

	s.Results = &Results{broker: jobs, blobs: shared.Blobs}
	s.Jobs = &Jobs{broker: jobs, events: events, waiter: waiter, actions: actions}
	s.Waits = &Waits{jobs: s.Jobs, results: s.Results, events: events, waiter: waiter}
	s.Messages = &Messages{broker: jobs, jobs: s.Jobs, waits: s.Waits, waiter: waiter, actions: actions}
	s.Texts = &Texts{jobs: s.Jobs, results: s.Results, events: events, blobs: shared.Blobs}
	s.Conversations = &Conversations{broker: jobs, waiter: waiter, actions: actions}
	s.Files = &Files{conversations: s.Conversations, blobs: snapshot.Cached(shared.Blobs, indexCacheBytes)}
	s.Changes = &Changes{jobs: s.Jobs, files: s.Files, blobs: shared.Blobs}
	s.Imports = &Imports{broker: jobs, blobs: shared.Blobs}
	s.Usage = &Usage{store: shared.Store}
	s.Agents = &Agents{broker: jobs, bus: shared.Bus, usage: s.Usage}
	s.Turns = &Turns{
		conversations: s.Conversations,
		results:       s.Results,
		waiter:        waiter,
		submitter:     &submitter{broker: jobs, onRefusal: options.OnRefusal},
	}
	s.follower = follower{
		broker:     jobs,
		blobs:      shared.Blobs,
		submitter:  s.Turns.submitter,
		settings:   options.Settings,
		findCaller: options.FindCaller,
	}
	return s
}

// DoErrand is the broker.ErrandFunc of job.GatewayQueue.
func (s *Service) DoErrand(ctx context.Context, errand job.Errand) (*job.Errand, error) {
	if errand.BestOf != "" {
		return s.ranker.rank(ctx, errand)
	}
	if errand.Follow != nil {
		return s.follower.advance(ctx, errand)
	}
	return nil, errors.New("a newer agentshim has left this errand")
}

// Stop makes every waiting call, and any later one, answer at once with what it has. The jobs go on.
func (s *Service) Stop() { s.stop() }

// Stopping reports whether Stop has been called.
func (s *Service) Stopping() bool { return s.stopping.Err() != nil }

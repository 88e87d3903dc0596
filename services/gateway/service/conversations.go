package service

import (
	"context"
	"errors"
	"fmt"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/audit"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/budget"
)

// Conversations lists, describes, rewinds and deletes conversations.
type Conversations struct {
	broker  *broker.Broker
	waiter  *waiter
	actions actionLog
}

// List returns one page of a caller's conversations, the most recently used first.
func (c *Conversations) List(ctx context.Context, conn Connection, args api.ListSessions) (api.SessionList, error) {
	agents, agentErr := conn.selectAgents(args.Agent)
	caller, callerErr := conn.selectCaller(args.Caller)
	page, pageErr := parseListPage(args.ListLimit, args.Cursor)
	filter, searchErr := parseSearch(args.Search)
	if err := errors.Join(agentErr, callerErr, pageErr, searchErr); err != nil {
		return api.SessionList{}, err
	}
	page.Filter = filter
	readBatch := func(batch broker.Page) ([]*job.Conversation, string, error) {
		return c.broker.Conversations(ctx, caller, agents, batch)
	}
	return reserving(ctx, func(memory *budget.Reservation) (api.SessionList, error) {
		sessions, next, err := readList(memory, page, readBatch, sessionOf)
		if err != nil {
			return api.SessionList{}, job.AsError(err, job.StoreError)
		}
		return api.SessionList{Sessions: sessions, NextCursor: nullIfZero(next)}, nil
	})
}

func sessionOf(conversation *job.Conversation) (api.Session, int64) {
	session := api.Session{
		ContextID: conversation.Address.ID,
		Agent:     conversation.Address.Agent,
		SessionID: nullIfZero(conversation.Checkpoint.SessionID),
		Turns:     conversation.Turns,
		UpdatedAt: job.Timestamp(conversation.UpdatedAt),
		Title:     conversation.Title,
	}
	return session, listEntryBytes
}

// Describe returns what a client needs to know of a conversation to show it, or to go on with it elsewhere.
func (c *Conversations) Describe(ctx context.Context, conn Connection, args api.AnyConversation) (api.Conversation, error) {
	conversation, err := c.find(ctx, conn, args.ConversationRef, args.OtherCaller)
	if err != nil {
		return api.Conversation{}, err
	}
	described := describe(conversation)
	follow, err := c.broker.Following(ctx, conversation)
	switch {
	case err != nil:
		return api.Conversation{}, job.AsError(err, job.StoreError)
	case follow != nil && follow.Paused:
		described.Following = "paused"
	case follow != nil:
		described.Following = "on"
	}
	return described, nil
}

func describe(c *job.Conversation) api.Conversation {
	session, _ := sessionOf(c)
	return api.Conversation{
		Session:   session,
		Revision:  c.Checkpoint.Revision,
		Undone:    c.Checkpoint.Undone,
		Jobs:      c.Jobs,
		Unsaved:   c.Checkpoint.Unsaved || c.Checkpoint.History.TranscriptBehind,
		Directory: c.Workspace.Directory,
		Origin:    c.Workspace.Origin,
		Subfolder: c.Workspace.Subfolder,
		Repos:     startsOf(c),
		LeftOut:   c.Checkpoint.LeftOut,

		UID:          c.UID,
		Sources:      c.Workspace.Repos(),
		Verification: c.Checkpoint.Verification(),
		Published:    c.Published,
	}
}

// startsOf returns the repositories of a private workspace. One that was imported, or that the first release cloned, has no base.
func startsOf(c *job.Conversation) []api.Start {
	checkpoint := c.Checkpoint
	if len(checkpoint.Mounts()) == 0 && checkpoint.BaseCommit != "" && c.Workspace.Directory == "" {
		return []api.Start{{URL: c.Workspace.Source.Repo, Ref: c.Workspace.Source.Ref, Commit: checkpoint.BaseCommit}}
	}
	var starts []api.Start
	for _, mount := range checkpoint.Mounts() {
		start := api.Start{Path: mount.Path, URL: mount.Base.Repo, Commit: mount.Base.Commit}
		for _, source := range c.Workspace.Repos() {
			if source.Path == mount.Path {
				start.Ref = source.Ref
			}
		}
		starts = append(starts, start)
	}
	return starts
}

// Rewind puts a conversation and its private workspace back to after one of its turns.
func (c *Conversations) Rewind(ctx context.Context, conn Connection, args api.RewindSession) (api.RewindResult, error) {
	turn, err := parseTurn("turn", args.Turn)
	if err != nil {
		return api.RewindResult{}, err
	}
	found, err := c.find(ctx, conn, args.ConversationRef, api.OtherCaller{})
	if err != nil {
		return api.RewindResult{}, err
	}
	writing, cancel := withWriteGrace(ctx)
	defer cancel()
	rewound, err := c.broker.Rewind(writing, found.Address, turn)
	if err != nil && !isTurnNotKept(err) {
		err = job.AsError(err, job.StoreError)
	}
	c.actions.record(ctx, conn, audit.Action{Verb: audit.Rewind, Conversation: found.Address, Turn: turn}, true, err)
	if err != nil {
		return api.RewindResult{}, err
	}
	result := api.RewindResult{ContextID: args.ContextID, Agent: found.Address.Agent, Turn: turn, FilesRewound: true}
	if rewound.Workspace.Directory != "" {
		result.FilesRewound = false
		result.Hint = broker.FilesNotRewound
	}
	return result, nil
}

func isTurnNotKept(err error) bool {
	_, is := errors.AsType[*broker.TurnNotKeptError](err)
	return is
}

// Reset stops the jobs of the conversations with that ID, and deletes all that is stored for them.
func (c *Conversations) Reset(ctx context.Context, conn Connection, args api.ResetSession) (api.ResetResult, error) {
	addresses, err := addressesOf(conn, args.ConversationRef, args.OtherCaller)
	if err != nil {
		return api.ResetResult{}, err
	}
	waiting, cancel := c.waiter.limit(ctx, noTimeout)
	defer cancel()
	result := api.ResetResult{ContextID: args.ContextID}
	for _, address := range addresses {
		removed, err := c.resetOne(waiting, conn, address)
		if err != nil {
			return api.ResetResult{}, err
		}
		result.Removed = result.Removed || removed
	}
	return result, nil
}

func (c *Conversations) resetOne(waiting context.Context, conn Connection, address job.Address) (bool, error) {
	ctx, cancel := withWriteGrace(waiting)
	defer cancel()
	removed, err := c.broker.Reset(ctx, address)
	if err != nil {
		err = job.Errorf(job.StoreError, "the conversation could not be reset, so try again: %v", err)
	}
	// A reset that names no agent tries each, and most have no such conversation.
	if removed || err != nil {
		c.actions.record(ctx, conn, audit.Action{Verb: audit.Reset, Conversation: address}, removed, err)
	}
	return removed, err
}

// find returns one conversation. The reference needs no agent if only one agent has a conversation with that ID.
func (c *Conversations) find(ctx context.Context, conn Connection, ref api.ConversationRef, of api.OtherCaller) (*job.Conversation, error) {
	addresses, err := addressesOf(conn, ref, of)
	if err != nil {
		return nil, err
	}
	var found *job.Conversation
	for _, address := range addresses {
		conversation, err := c.broker.Conversation(ctx, address)
		switch {
		case errors.Is(err, ErrNotFound):
			continue
		case err != nil:
			return nil, job.AsError(err, job.StoreError)
		case found != nil:
			return nil, fmt.Errorf("both %s and %s have a conversation with this id: say which agent", found.Address.Agent, address.Agent)
		}
		found = conversation
	}
	switch {
	case found == nil:
		return nil, c.notFound(ctx, addresses, ref.ContextID)
	case found.Expired:
		return nil, &job.Error{Code: job.SessionExpired}
	}
	return found, nil
}

// notFound returns the error for an ID that no conversation has. It names the conversation that has it as its session's ID.
func (c *Conversations) notFound(ctx context.Context, tried []job.Address, id string) error {
	if len(tried) > 0 {
		if err := c.broker.CheckNotSessionID(ctx, tried[0].Caller, id); errors.Is(err, broker.ErrSessionID) {
			return fmt.Errorf("context %w, since %w", ErrNotFound, err)
		}
	}
	return fmt.Errorf("context %w: %s", ErrNotFound, id)
}

// addressesOf returns each address that the reference may mean, and that the caller may use.
func addressesOf(conn Connection, ref api.ConversationRef, of api.OtherCaller) ([]job.Address, error) {
	agents, agentErr := conn.selectAgents(ref.Agent)
	caller, callerErr := conn.selectCaller(of.Caller)
	if err := errors.Join(agentErr, callerErr, checkID(conn.Settings, "context_id", ref.ContextID)); err != nil {
		return nil, err
	}
	addresses := make([]job.Address, len(agents))
	for i, agent := range agents {
		addresses[i] = job.Address{Caller: caller, Agent: agent, ID: ref.ContextID}
	}
	return addresses, nil
}

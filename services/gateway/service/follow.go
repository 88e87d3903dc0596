package service

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
)

const (
	maxReplyBytes = 8000
	// recentJobs is how far back the caller's last turn is looked for.
	recentJobs = 100
)

// CallerFinder returns a caller's rights as they are now, or nil if they have none. The group is empty for a caller with a token.
type CallerFinder func(id, name, group string) *Caller

// follower does the gateways' part in following a pull request: it starts a round's turn and then its push, in the caller's name.
type follower struct {
	broker     *broker.Broker
	blobs      blob.Store
	submitter  *submitter
	settings   *config.Settings
	findCaller CallerFinder
}

// advance takes a round as far as it can go now. Its jobs are found by their request IDs, so that none is started twice.
func (f follower) advance(ctx context.Context, errand job.Errand) (*job.Errand, error) {
	follow := new(*errand.Follow)
	follow.Round = new(*follow.Round)
	conversation, err := f.broker.Followed(ctx, follow)
	if conversation == nil {
		return nil, err
	}
	r := round{follower: f, Follow: follow, errandID: errand.ID, conversation: conversation}
	reply, err := r.advance(ctx)
	if err != nil {
		return nil, err
	}
	errand.Follow = follow
	errand.Due = time.Now().Add(recheckInterval)
	if reply != nil {
		follow.Round.Reply = reply
		follow.Round.Prompt = ""
		follow.Turns = conversation.Turns
		errand.Queue = job.WorkerQueue(follow.Conversation.Agent)
		errand.Due = time.Now()
	}
	return &errand, nil
}

// round is one of a followed pull request. Its methods return no reply while a job is under way.
type round struct {
	follower
	*job.Follow
	errandID     string
	conversation *job.Conversation
}

func (r round) requestID(kind job.Kind) string { return fmt.Sprintf("follow-%s-%s", kind, r.Round.ID) }

// started returns the round's job of that kind, or nil.
func (r round) started(ctx context.Context, kind job.Kind) (*job.Job, error) {
	j, err := r.broker.JobByRequestID(ctx, r.Conversation.Caller, "", r.requestID(kind))
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return j, err
}

func (r round) advance(ctx context.Context) (*job.RoundReply, error) {
	turn, turnErr := r.started(ctx, job.KindTurn)
	push, pushErr := r.started(ctx, job.KindPush)
	switch err := cmp.Or(turnErr, pushErr); {
	case err != nil:
		return nil, err
	case turn == nil:
		return r.startTurn(ctx)
	case !turn.State.Final() || push != nil && !push.State.Final():
		return nil, nil
	case turn.Result.Error == nil && push == nil:
		return r.startPush(ctx)
	}
	return r.end(ctx, turn, push)
}

// connection returns false if the caller has lost a right that the round needs.
func (r round) connection() (Connection, bool) {
	caller := r.findCaller(r.Conversation.Caller, r.CallerName, r.CallerGroup)
	if caller == nil || !caller.Push || !caller.MayUse(r.Conversation.Agent) || job.Edit.Exceeds(caller.Ceiling) {
		return Connection{}, false
	}
	grant, err := repo.Decide(r.Source.Repo, []string{r.Source.Repo}, caller.Repos) // The worker has the operator's list.
	mayPush := err == nil && grant.Credentials && (!r.Exact || caller.MayPushTo(r.Branch))
	return Connection{Caller: caller, Settings: r.settings}, mayPush
}

func withoutRights() *job.RoundReply {
	return &job.RoundReply{
		Summary: "This pull request is no longer followed, since its caller has lost a right that this needs.",
		IsLast:  true,
	}
}

func (r round) pause(reason string) *job.RoundReply {
	r.Paused = true
	return &job.RoundReply{Summary: "Following is paused, since " + reason + ". What is new waits until the caller goes on."}
}

func (r round) startTurn(ctx context.Context) (*job.RoundReply, error) {
	conn, mayGoOn := r.connection()
	if !mayGoOn {
		return withoutRights(), nil
	}
	r.Paused = false
	if r.conversation.Turns != r.Turns {
		r.Rounds = 0
	}
	switch {
	case r.Rounds >= int(r.settings.FollowRounds):
		return r.pause(fmt.Sprintf("it has had its %d rounds", r.settings.FollowRounds)), nil
	case r.MaxCostUSD > 0 && r.SpentUSD >= r.MaxCostUSD:
		return r.pause("it has cost as much as it may"), nil
	}
	request, err := r.turnRequest(ctx, conn)
	if err != nil {
		return nil, err
	}
	return r.submit(ctx, conn, request)
}

// turnRequest has the options of the caller's last turn.
func (r round) turnRequest(ctx context.Context, conn Connection) (job.Request, error) {
	address := r.Conversation
	ended := []broker.Class{broker.Completed, broker.Failed}
	recent, _, err := r.broker.Turns(ctx, address.Caller, []string{address.Agent}, address.ID, ended, broker.Page{Limit: recentJobs})
	if err != nil {
		return job.Request{}, err
	}
	for _, j := range recent {
		if last := j.Request; last.Kind == job.KindTurn && last.Permission != job.Read && last.Tool != job.FollowTool {
			r.Turn = job.Request{Model: last.Model, Effort: last.Effort, Permission: last.Permission, Verify: last.Verify}
			r.Turn.MaxCostUSD = last.MaxCostUSD
			break
		}
	}
	request := r.Turn
	request.Kind = job.KindTurn
	request.Tool = job.FollowTool
	request.Prompt = job.TextPrompt(r.Round.Prompt)
	request.Timeout = r.settings.JobTimeout.Duration
	if request.Permission == "" || request.Permission.Exceeds(conn.Caller.Ceiling) {
		request.Permission = job.Edit
	}
	if verified := r.conversation.Checkpoint.LastVerified; verified != nil {
		request.Verify.Command = cmp.Or(request.Verify.Command, verified.Command)
	}
	if left := r.MaxCostUSD - r.SpentUSD; r.MaxCostUSD > 0 {
		request.MaxCostUSD = min(cmp.Or(request.MaxCostUSD, left), left)
	}
	return request, nil
}

func (r round) startPush(ctx context.Context) (*job.RoundReply, error) {
	conn, mayGoOn := r.connection()
	if !mayGoOn {
		return withoutRights(), nil
	}
	pull := &job.PullRequest{Number: r.Number, Draft: r.Draft}
	push := &job.Push{Branch: r.Branch, Repo: r.Source.Path, Exact: r.Exact, PullRequest: pull}
	return r.submit(ctx, conn, pushRequest(conn, job.FollowTool, "Follow up on "+r.Round.Subject, push))
}

// submit fails, and so is tried again, for any refusal that may pass by itself.
func (r round) submit(ctx context.Context, conn Connection, request job.Request) (*job.RoundReply, error) {
	request.ID = r.requestID(request.Kind)
	call := turnCall{agent: r.Conversation.Agent, contextID: r.Conversation.ID, request: request, wakes: r.errandID, background: true}
	_, err := r.submitter.submit(ctx, conn, call)
	if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.Cause.Code == job.BudgetExceeded {
		return r.pause("its caller's budget is used up"), nil
	}
	return nil, err
}

// end counts the round, and says what has come of it. There is no push after a turn that has failed.
func (r round) end(ctx context.Context, turn, push *job.Job) (*job.RoundReply, error) {
	answer, err := turn.Result.Output.Read(ctx, r.blobs)
	if err != nil {
		return nil, err
	}
	r.Seen = slices.Concat(r.Seen, r.Round.News)
	r.Rounds++
	r.SpentUSD += turn.Result.Usage.CostUSD
	reply := &job.RoundReply{Answer: job.CutBytes(answer, maxReplyBytes)}
	switch {
	case push == nil:
		// The detail may tell of the operator's accounts and machines, so it stays with the job.
		reply.Summary = fmt.Sprintf("Nothing is pushed for %s, since job %s has ended with `%s`.",
			r.Round.Subject, turn.ID, turn.Result.Error.Code)
	case push.Result.Error != nil:
		reply.Summary = fmt.Sprintf("The push for %s has failed, as job %s:", r.Round.Subject, push.ID)
		reply.Problem = string(push.Result.Error.Code)
		if push.Result.Error.Code == job.ForbiddenPermission {
			reply.Problem = push.Result.Error.Detail
		}
	default:
		output, err := push.Result.Output.Read(ctx, r.blobs)
		var pushed api.PushResult
		if err := cmp.Or(err, json.Unmarshal([]byte(output), &pushed)); err != nil {
			return nil, err
		}
		reply.Commit = pushed.Commit
		reply.Summary = fmt.Sprintf("The agent has followed up on %s, and the branch is at %s.", r.Round.Subject, pushed.Commit)
	}
	return reply, nil
}

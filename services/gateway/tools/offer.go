package tools

import (
	"context"
	"errors"
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/gateway/arguments"
	"github.com/agentshim/agentshim/services/gateway/card"
	"github.com/agentshim/agentshim/services/gateway/service"
)

// offer builds the tools for one sort of connection.
//
// Every client's model pays for the descriptions in each request, and a test bounds the whole list at 6,000 tokens.
// So what concerns several tools is said once, in the instructions.
type offer struct {
	offerKey
	agents  []string
	service *service.Service
	version string
}

func (o offer) build() *Set {
	if o.onlyAgent != "" {
		set := &Set{ServerName: o.onlyAgent + "-mcp", Instructions: instructionsForOneAgent(o.onlyAgent)}
		set.Tools = append(o.jobTools(), o.askAgent(o.onlyAgent), o.reviewByOneAgent())
		return set
	}
	tools := slices.Concat(o.conversationTools(), o.jobTools(), []*Tool{o.waitForJobs(), o.review(), o.ask(), o.bestOf()})
	var askTools []string
	for _, agent := range o.agents {
		// send_message reaches the operator's own agents, at no cost to the list.
		if slices.Contains(config.BuiltInAgents(), agent) {
			tool := o.askAgent(agent)
			tools = append(tools, tool)
			askTools = append(askTools, tool.Name)
		}
	}
	if o.mayPush {
		tools = append(tools, o.pushBranch(), o.openPullRequest())
	}
	return &Set{ServerName: "agentshim", Instructions: instructions(o, askTools), Tools: tools}
}

func (o offer) conversationTools() []*Tool {
	sendArguments := arguments.Of[api.SendMessage]().WithEnum("agent", o.agents).WithDefault("permission", string(o.turnPermission))
	return []*Tool{{
		Name:        "send_message",
		Description: "Send a message to a coding agent and wait for its answer. To continue the conversation, pass the result's contextId.",
		Effect:      RunsAgent,
		handler:     bind(sendArguments, o.sendMessage),
	}, {
		Name:        "list_sessions",
		Description: "List your conversations, newest first.",
		Effect:      Reads,
		handler:     bind(arguments.Of[api.ListSessions]().WithEnum("agent", o.agents), o.service.Conversations.List),
	}, {
		Name:        "reset_session",
		Description: "Stop a conversation's jobs and delete it for good, with its private workspace.",
		Effect:      Removes,
		handler:     bind(arguments.Of[api.ResetSession]().WithEnum("agent", o.agents), o.service.Conversations.Reset),
	}, {
		Name:        "rewind_session",
		Description: "Put a conversation and its private workspace back to after an earlier turn.",
		Effect:      Removes,
		handler:     bind(arguments.Of[api.RewindSession]().WithEnum("agent", o.agents), o.service.Conversations.Rewind),
	}, {
		Name:        "read_file",
		Description: "Read a file, or list a folder, in a conversation's private workspace.",
		Effect:      Reads,
		handler:     bind(arguments.Of[api.ReadFile]().WithEnum("agent", o.agents), o.service.Files.Read),
	}, {
		Name:        "get_agent_card",
		Description: "Check whether an agent is ready, and what it cannot do here.",
		Effect:      Reads,
		handler:     bind(arguments.Of[api.GetAgentCard]().WithEnum("agent", o.agents), o.getAgentCard),
	}}
}

// sendMessage reports a refusal as it reports any failed turn: in the result's state.
func (o offer) sendMessage(ctx context.Context, conn service.Connection, args api.SendMessage) (service.Reply, error) {
	reply, err := o.service.Turns.Send(ctx, conn, args)
	if refusal, ok := errors.AsType[*service.Refusal](err); ok {
		return service.Reply{Turn: new(refusal.AsTurn())}, nil
	}
	return reply, err
}

func (o offer) getAgentCard(ctx context.Context, conn service.Connection, args api.GetAgentCard) (*a2a.AgentCard, error) {
	info, err := o.service.Agents.Describe(ctx, conn, args)
	if err != nil {
		return nil, err
	}
	return card.New(info, o.version)
}

// jobTools are offered to every connection.
func (o offer) jobTools() []*Tool {
	return []*Tool{{
		Name:        "wait_for_job",
		Description: "Wait for a job and return its answer. If the wait times out, the job goes on: call this again.",
		Effect:      Reads,
		handler:     bind(arguments.Of[api.WaitForJob](), o.service.Waits.ForJob),
	}, {
		Name:        "check_job_status",
		Description: "Return a job's status and current activity, without waiting.",
		Effect:      Reads,
		handler:     bind(arguments.Of[api.JobRef](), o.service.Jobs.Status),
	}, {
		Name:        "steer_job",
		Description: "Give a running job a message, such as a correction. It fails if the turn has ended.",
		Effect:      RunsAgent,
		handler:     bind(arguments.Of[api.SteerJob](), o.service.Messages.Steer),
	}, {
		Name:        "answer_job",
		Description: "Answer the input of a job whose state is waiting, and wait for its result.",
		Effect:      RunsAgent,
		handler:     bind(arguments.Of[api.AnswerJob](), o.service.Messages.Answer),
	}, {
		Name:        "answer_job_in_person",
		Description: "This is answer_job for the console and the terminal, where a person answers.",
		Effect:      RunsAgent,
		Unlisted:    true,
		handler:     bind(arguments.Of[api.AnswerJob](), o.answerInPerson),
	}, {
		Name:        "kill_job",
		Description: "Stop a job. Its output so far stays readable.",
		Effect:      Removes,
		handler:     bind(arguments.Of[api.KillJob](), o.service.Jobs.Kill),
	}, {
		Name:        "list_jobs",
		Description: "List your jobs, newest first. Use it to find a lost jobId.",
		Effect:      Reads,
		handler:     bind(arguments.Of[api.ListJobs](), o.service.Jobs.List),
	}, {
		Name:        "read_job",
		Description: "Read a job's answer, diff or events, one page at a time.",
		Effect:      Reads,
		handler:     bind(arguments.Of[api.ReadJob](), o.service.Texts.Read),
	}, {
		Name:        "apply_changes",
		Description: "Apply an isolated job's changes to the original folder. A conflict changes nothing.",
		Effect:      WritesFiles,
		handler:     bind(arguments.Of[api.ApplyChanges](), o.applyChanges),
	}}
}

func (o offer) answerInPerson(ctx context.Context, conn service.Connection, args api.AnswerJob) (service.Reply, error) {
	conn.InPerson = true
	return o.service.Messages.Answer(ctx, conn, args)
}

func (o offer) applyChanges(ctx context.Context, conn service.Connection, args api.ApplyChanges) (service.Reply, error) {
	source, err := o.service.Jobs.Find(ctx, conn, args.JobID)
	if err != nil {
		return service.Reply{}, err
	}
	return o.service.Turns.Apply(ctx, conn, source, args.Reverse)
}

func (o offer) waitForJobs() *Tool {
	return &Tool{
		Name:        "wait_for_jobs",
		Description: "Wait for several jobs. It returns the results of those that are done, and the ids of the rest.",
		Effect:      Reads,
		handler:     bind(arguments.Of[api.WaitForJobs](), o.service.Waits.ForJobs),
	}
}

// ask lets our own clients give a task to any agent, the operator's own included.
func (o offer) ask() *Tool {
	return &Tool{
		Name:        "ask",
		Description: "Give a coding agent one task. It leaves no conversation to continue.",
		Effect:      RunsAgent,
		Unlisted:    true,
		handler:     bind(arguments.Of[api.Ask](), o.service.Turns.Ask),
	}
}

func (o offer) askAgent(agent string) *Tool {
	declaration := arguments.Of[api.Ask]().Without("agent").WithDefault("permission", string(o.taskPermission))
	if agent == "gemini" { // its CLI has no such setting
		declaration = declaration.Without("reasoning_effort")
	}
	return &Tool{
		Name:        "ask_" + agent,
		Description: "Give the " + agent + " coding agent one task. It leaves no conversation to continue.",
		Effect:      RunsAgent,
		handler: bind(declaration, func(ctx context.Context, conn service.Connection, args api.Ask) (service.Reply, error) {
			args.Agent = agent
			return o.service.Turns.Ask(ctx, conn, args)
		}),
	}
}

// bestOf lists only the arguments that most calls need, and takes the others as send_message does.
func (o offer) bestOf() *Tool {
	declaration := arguments.Of[api.BestOf]().
		ListingOnly("agents", "text", "judge", "verify", "working_directory", "repo", "ref", "wait_s")
	return &Tool{
		Name:        "best_of",
		Description: "Have several agents attempt one task, each in its own copy, and return the best. Each stays a conversation.",
		Effect:      RunsAgent,
		handler:     bind(declaration, o.service.Turns.BestOf),
	}
}

func (o offer) review() *Tool {
	return reviewTool(bind(arguments.Of[api.Review]().WithEnum("agent", o.agents), o.service.Turns.Review))
}

func (o offer) reviewByOneAgent() *Tool {
	review := func(ctx context.Context, conn service.Connection, args api.Review) (service.Reply, error) {
		if args.Agent == "" {
			args.Agent = o.onlyAgent
		}
		return o.service.Turns.Review(ctx, conn, args)
	}
	return reviewTool(bind(arguments.Of[api.Review]().Unlisted("agent"), review))
}

func reviewTool(h handler) *Tool {
	return &Tool{
		Name:        "review",
		Description: "Have an agent review the changes in working_directory, repo or fork_from, and return its findings.",
		Effect:      RunsReadingAgent,
		handler:     h,
	}
}

func (o offer) pushBranch() *Tool {
	return &Tool{
		Name:        "push_branch",
		Description: "Push a conversation's changes to a branch of its repo, as one commit. It never forces: others' commits are kept.",
		Effect:      Publishes,
		handler:     bind(arguments.Of[api.PushBranch]().WithEnum("agent", o.agents), o.service.Turns.Push),
	}
}

func (o offer) openPullRequest() *Tool {
	return &Tool{
		Name:        "open_pull_request",
		Description: "Push a conversation's changes, and open or update their pull request.",
		Effect:      Publishes,
		handler:     bind(arguments.Of[api.OpenPullRequest]().WithEnum("agent", o.agents), o.service.Turns.OpenPullRequest),
	}
}

package service

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
)

// ConsoleRequester is the Requester of a browser that has signed in to the console.
const ConsoleRequester = "console"

// Connection says who makes a call, and how it came. It is passed by value, so a front may adjust its copy.
type Connection struct {
	Caller *Caller
	// Settings are the gateway's, or those that follow from a local client's environment.
	Settings *config.Settings
	// Client is zero unless the call came through the local socket.
	Client job.Client
	// Requester tells one caller's programs apart, as far as their requests allow.
	// Only the program that asked for a job can take delivery of its outcome.
	Requester string
	// BaseURL is the gateway's address as this caller reaches it.
	BaseURL string
	// Defaults apply to a call that gives no wait_s or max_chars.
	Defaults Limits
	// OnlyAgent, if set, is the one agent that the connection was opened for, as by `agentshim stdio AGENT`.
	OnlyAgent string
	// NativeAgent is set if the client knows the call's context_id as a session of that agent's own CLI.
	NativeAgent string

	// OnProgress, if set, is told what a job is doing while the call waits for it. It may be called concurrently.
	OnProgress func(message string)
	// DeferAfter, unless zero, says that the client can poll for a result. A call that starts a turn and has no wait_s
	// then waits only this long, reports no progress, and returns an unfinished job as Reply.Deferred.
	DeferAfter time.Duration
	// AsksPerson says that the client can put a turn's input to a person while it polls. Without it, no interactive turn is deferred.
	AsksPerson bool
	// InPerson says that a person has given the call's answer, and not a model.
	InPerson bool
}

// CheckText lets a front refuse the text of a message before it does costly work with it. Turns checks it in any case.
func (c Connection) CheckText(text string) error { return checkPrompt(c.Settings, "text", text) }

// watchesPerJob counts the watches that a call keeps on a job while it waits. Reporting progress takes one of its own.
func (c Connection) watchesPerJob() int {
	if c.OnProgress != nil {
		return 2
	}
	return 1
}

// Narrowed returns the connection with the caller's agents cut down to the given one.
// It fails if there is no such agent, or if the caller may not use it.
func (c Connection) Narrowed(agent string) (Connection, error) {
	agents, err := c.selectAgents(agent)
	if err != nil {
		return Connection{}, err
	}
	c.Caller = new(*c.Caller)
	c.Caller.Agents = agents
	return c, nil
}

// agentName returns the name of an agent that was given in any letter case. The caller need not have the right to use it.
func (c Connection) agentName(given string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(given))
	if known := c.Settings.Agents(); !slices.Contains(known, name) {
		return "", fmt.Errorf("there is no agent %q: use one of %s", job.CutChars(given, 64), strings.Join(known, ", "))
	}
	return name, nil
}

// selectAgents returns the given agent if the caller may use it, or all of the caller's agents if none is given.
func (c Connection) selectAgents(given string) ([]string, error) {
	if given == "" {
		return c.Caller.Agents, nil
	}
	name, err := c.agentName(given)
	if err != nil {
		return nil, err
	}
	if !c.Caller.MayUse(name) {
		return nil, &job.Error{Code: job.ForbiddenAgent}
	}
	return []string{name}, nil
}

var errNotAdmin = errors.New("only an admin may look at other callers")

// selectCaller returns the ID of the caller whose data a call is about. Only an admin may name another than themselves.
func (c Connection) selectCaller(given string) (string, error) {
	if given == "" || CallerID(given) == c.Caller.ID {
		return c.Caller.ID, nil
	}
	if !c.Caller.Admin {
		return "", errNotAdmin
	}
	return CallerID(given), nil
}

// requested reports whether the connection belongs to the program that asked for the job.
func (c Connection) requested(j *job.Job) bool {
	if j.Conversation.Caller != c.Caller.ID {
		return false
	}
	if j.Requester == "" { // an earlier release accepted the job
		return c.Requester != ConsoleRequester
	}
	return j.Requester == c.Requester
}

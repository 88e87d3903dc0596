package run

import (
	"cmp"
	"context"
	"errors"

	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/services/worker/git"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/panics"
	"github.com/agentshim/agentshim/services/worker/pool"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

type poolEntry = pool.Entry[*launcher.CLI]

// env is where a job runs. It is fixed before the first step, and passed to the steps by value.
type env struct {
	host *Host
	job  *Job
	key  launcher.Key
	// entry is the conversation's directory and CLI, which the job has acquired from the pool.
	entry *poolEntry
	// note adds a sentence for the caller to the job's result.
	note func(sentence string)
}

// model returns the model that the job asks for, or "" for the CLI's default.
func (e env) model() string {
	l := e.key.Launcher
	return cmp.Or(e.job.Record.Request.Model, l.Settings.ForAgent(l.Agent.Name, "MODEL"))
}

// workspaceJob describes the job to its workspace.
func (e env) workspaceJob() workspace.Job {
	return workspace.Job{
		Key:             e.key,
		Sources:         sourcesOf(e.job.Record, e.job.Conversation),
		Policy:          workspace.PolicyFor(e.key.Launcher, e.job.Record.Request.Client.Folder),
		Remotes:         remotesFor(e.host, e.key.Launcher, e.job.Record),
		Timeout:         e.host.Settings.JobTimeout.Duration,
		Writers:         e.host.Writers,
		Setups:          &workspace.Setups{Cache: e.host.Setups},
		Bases:           e.host.Bases,
		Registry:        e.job.Claim,
		OneShot:         e.job.Conversation.OneShot,
		MayApproveEdits: e.job.Record.Request.Ceiling.Exceeds(job.Read),
		Resumes:         e.job.step(),
		Note:            e.note,
	}
}

// sourcesOf returns the repositories that a job's workspace comes from.
func sourcesOf(j *job.Job, conversation *job.Conversation) []job.Source {
	if sources := conversation.Workspace.Repos(); len(sources) > 0 {
		return sources
	}
	return j.Request.Repos()
}

// checkRightToBases fails if the caller may no longer use the repositories that the conversation began with. It does no I/O.
func checkRightToBases(host *Host, j *Job) error {
	mounts := j.Conversation.Checkpoint.Bases
	if len(mounts) == 0 {
		return nil
	}
	l, err := host.Launchers.For(j.Record.Request.Client.Profile)
	if err != nil {
		return err
	}
	return repo.CheckBases(mounts, l.Settings.AllowedRepos, j.Record.Request.Access)
}

// remotesFor reaches repositories with the rights of the job's caller.
func remotesFor(host *Host, l *launcher.Launcher, j *job.Job) git.Remotes {
	return git.Remotes{
		Settings: l.Settings,
		Access:   j.Request.Access,
		Guard:    git.SystemGuard(),
		Cache:    host.WorkerDir.Repos(),
		// Under the user isolation, a CLI's own sandbox may keep git from the worker.
		FetchesOnDemand: l.Settings.Isolation == config.IsolateContext,
	}
}

// conversationOwners makes a workspace's blobs last as long as the conversation.
func conversationOwners(conversation *job.Conversation) workspace.Owners {
	return workspace.Owners{
		Transcript: broker.TranscriptOwner(conversation.UID),
		Files:      broker.WorkspaceOwner(conversation.UID),
		Changes:    broker.ChangesOwner(conversation.UID),
	}
}

// loadPrompt returns the job's prompt with all its parts in memory. It begins with a recap that the agent has yet to get.
func loadPrompt(ctx context.Context, host *Host, j *Job) (job.Prompt, error) {
	prompt, err := j.Record.Request.Prompt.Load(ctx, host.Blobs)
	if err != nil {
		return nil, job.AsError(err, job.StoreError)
	}
	return withRecap(prompt, j.Conversation), nil
}

// guard runs steps that use an entry. If they panic, nothing is known of the entry any more, so no later job may reuse it.
func guard(entry *poolEntry, steps func() error) error {
	err := panics.Catch(steps)
	if errors.Is(err, panics.ErrPanicked) {
		entry.CloseCLI()
		entry.Revision = ""
	}
	return err
}

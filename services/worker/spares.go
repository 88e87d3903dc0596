package worker

import (
	"cmp"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/launcher"
	"github.com/agentshim/agentshim/services/worker/pool"
	"github.com/agentshim/agentshim/services/worker/prepared"
	"github.com/agentshim/agentshim/services/worker/run"
	"github.com/agentshim/agentshim/services/worker/workspace"
)

// addSpares gives a host its spares for empty folders and its prepared workspaces. onUse is told of the repositories.
func addSpares(host *run.Host, size capacity, onUse func(address string)) {
	settings := host.Settings
	forFolders := pool.SparesConfig{
		Agent:      host.Launchers.Own().Agent.Name,
		Count:      size.spares,
		MaxOfKind:  size.spares,
		MaxBytes:   int64(settings.DiskMB) << 20 / 2,
		FreeBytes:  func() int64 { return workspace.FreeBytes(host.WorkerDir.Path) },
		DiskIsFull: host.DiskIsFull,
		MaxIdle:    settings.Idle.Duration,
		WithoutCLI: host.Pod != nil,
		Lull:       &host.Lull,
	}
	host.Spares = pool.NewSpares(host.Pool, forFolders)

	forRepos := forFolders
	forRepos.Count = size.prepared
	forRepos.MaxOfKind = size.preparedForOne
	// On such a worker, an agent could reach any other process that runs beside it.
	runsAlone := bool(settings.OneConversation) && host.Pod == nil
	forRepos.WithoutCLI = forRepos.WithoutCLI || runsAlone
	host.Prepared = prepared.New(prepared.Config{Pool: host.Pool, Spares: forRepos, Blobs: host.Blobs, OnlyCopy: runsAlone, OnUse: onUse})
}

// orderFirstSpares asks for the spares that the worker's own settings make likely, until jobs show which they use.
func orderFirstSpares(host *run.Host) {
	l := host.Launchers.Own()
	requestFor := func(permission job.Permission) job.Request {
		return job.Request{Permission: cmp.Or(l.Settings.Permission, permission), Access: job.RepoAccess{All: true}}
	}
	if userDir, err := workspace.PolicyFor(l, "").Choose(job.Request{}, job.Workspace{}); err == nil {
		// The likeliest comes last.
		for _, permission := range []job.Permission{job.Read, job.Edit} {
			host.Spares.NoteUse(pool.Order[*launcher.CLI]{Key: l.KeyFor(requestFor(permission), userDir, nil)})
		}
	}
	for _, entry := range l.Settings.Custom.Repos {
		// An earlier entry may be the one that counts for this address.
		if count := l.Settings.Repo(entry.URL).Prepared; entry.Prepared != nil && count != nil && *count > 0 {
			request := requestFor(job.Edit)
			request.Source = job.Source{Repo: entry.URL}
			host.Prepared.Keep(run.WorkspaceJobFor(host, l, request))
		}
	}
}

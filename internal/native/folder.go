package native

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentshim/agentshim/internal/native/outgoing"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

// findFolder returns the folder whose files go with a session: the opened folder or the repository that it works in, or else
// its own. It adds the repository and the session's place in it to the description.
func (m Machine) findFolder(
	ctx context.Context, session agent.NativeSession, options ImportOptions, description *api.Import,
) (*outgoing.Folder, error) {
	if info, err := os.Stat(session.Dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("the session's folder %q is gone: give its new path with --dir, or add --no-files", session.Dir)
	}
	folder := &outgoing.Folder{
		UsersGit: m.usersGit(),
		PlainGit: gitcmd.New(m.Settings),
		History:  options.History,
		LeaveOut: m.Settings.LeaveOut,
	}
	workTree, err := outgoing.FindTop(ctx, folder.UsersGit, session.Dir)
	if err != nil {
		return nil, err
	}
	folder.Top = cmp.Or(workTree, session.Dir)
	opened, err := m.findFolderRecord(session.Dir)
	if err != nil {
		return nil, err
	}
	// Any other repository inside an opened folder, such as a worktree that the user has made there, is a project of its own.
	if opened != nil && (workTree == "" || config.Contains(workTree, opened.Top) || opened.hasRepositoryAt(workTree)) {
		folder.Top = opened.Top
		putBackWithheld(folder, opened)
	} else {
		opened = nil
	}
	if config.Contains(folder.Top, config.RealPath(m.Settings.Home())) {
		return nil, fmt.Errorf("the session works in %s, which holds all your own files: add --no-files, or give --dir", folder.Top)
	}
	if workTree == folder.Top {
		if folder.Start, err = findStart(ctx, folder, opened, options.Repo); err != nil {
			return nil, err
		}
	}
	if folder.Include, err = pathsIn(folder.Top, options.Include); err != nil {
		return nil, err
	}
	if opened != nil && len(opened.Starts) > 0 && opened.Starts[0].Path != "" {
		folder.SideBySide = opened.Starts // The gateway knows them from the conversation that this goes back to.
	} else {
		description.Repo = folder.Start
	}
	if session.Dir != folder.Top {
		description.Subfolder = relative(folder.Top, session.Dir)
	}
	return folder, nil
}

// findStart returns where the work in a repository begins. In an opened folder that is where the conversation began,
// since the agent could have moved the refs that say what the remote has.
func findStart(ctx context.Context, folder *outgoing.Folder, opened *folderRecord, address string) (*api.Start, error) {
	start, err := outgoing.FindStart(ctx, folder.UsersGit, folder.Top)
	if err != nil {
		return nil, err
	}
	isKnown := opened != nil && opened.hasRepositoryAt(folder.Top)
	if isKnown && outgoing.HasCommit(ctx, folder.UsersGit, folder.Top, opened.Starts[0].Commit) {
		began := opened.Starts[0]
		start = api.Start{URL: cmp.Or(began.URL, start.URL), Ref: cmp.Or(began.Ref, start.Ref), Commit: began.Commit}
	}
	if address == "" {
		return &start, nil
	}
	start.URL = repo.WithoutUser(address)
	if _, err := repo.Parse(start.URL); err != nil {
		return nil, fmt.Errorf("--repo: %w", err)
	}
	return &start, nil
}

// putBackWithheld has the agent's versions of the withheld files go back to it, unless the user has changed those paths since.
// Otherwise the round trip would undo that part of its work.
func putBackWithheld(folder *outgoing.Folder, opened *folderRecord) {
	folder.AllBranches = true
	folder.Replace = outgoing.Files{}
	for _, file := range opened.Withheld {
		agents := filepath.Join(withheldDir(opened.Top), file.Path)
		switch {
		case fingerprint(filepath.Join(opened.Top, file.Path)) != file.Placed:
			folder.Visible = append(folder.Visible, file.Path)
		case file.Deleted:
			folder.Replace[file.Path] = ""
		case exists(agents):
			folder.Replace[file.Path] = agents
		}
	}
}

// pathsIn returns paths relative to a folder, which they have to lie in.
func pathsIn(top string, paths []string) ([]string, error) {
	var inside []string
	for _, path := range paths {
		path = filepath.Join(config.RealPath(filepath.Dir(path)), filepath.Base(path))
		if !config.Contains(top, path) || !exists(path) {
			return nil, fmt.Errorf("--include: there is no %s in the session's folder %s", path, top)
		}
		inside = append(inside, relative(top, path))
	}
	return inside, nil
}

// relative returns the path, with slashes, of something that lies in a folder.
func relative(top, path string) string {
	inside, _ := filepath.Rel(top, path)
	return filepath.ToSlash(inside)
}

// collect lists a folder's files. It refuses to take any of agentshim's secrets, or of the CLI's login, that git does not ignore.
func (m Machine) collect(ctx context.Context, folder outgoing.Folder, session agent.NativeSession) (outgoing.Collection, error) {
	collected, err := folder.Collect(ctx)
	if err != nil {
		return outgoing.Collection{}, err
	}
	for _, secret := range append(slices.Clone(m.Settings.SecretPaths()), filepath.Dir(session.Home)) {
		secret = config.RealPath(secret)
		if !config.Contains(folder.Top, secret) {
			continue
		}
		for _, source := range collected.Files {
			if config.Contains(secret, source) {
				return outgoing.Collection{}, fmt.Errorf("%s holds logins, and would be uploaded: have git ignore it", secret)
			}
		}
	}
	if session.Dir != folder.Top {
		collected.Files[relative(folder.Top, session.Dir)] = session.Dir // It may have no file that is taken.
	}
	return collected, nil
}

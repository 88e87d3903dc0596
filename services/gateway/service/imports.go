package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/google/uuid"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/services/gateway/archive"
	"github.com/agentshim/agentshim/services/gateway/budget"
)

// importNotice goes before the first message to a conversation that was imported with its files.
const importNotice = "This conversation has moved from your own CLI to another folder, perhaps on another machine. " +
	"Absolute paths from earlier turns no longer hold. The files came along as they were, apart from those that git ignores, " +
	"so install the dependencies if they are missing. Older git history may be missing too."

var commitPattern = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})?$`)

// Imports makes conversations of the sessions that people have begun in an agent's own CLI.
//
// All that is uploaded becomes the conversation's own files. So it is never a base, and no other conversation begins with it.
type Imports struct {
	broker *broker.Broker
	blobs  blob.Store
}

// Check says how an import would go, or why it would be refused, before anything is uploaded.
func (i *Imports) Check(ctx context.Context, conn Connection, args api.Import) (api.ImportPlan, error) {
	wanted, err := importOf(conn, args)
	if err != nil {
		return api.ImportPlan{}, err
	}
	replaced, err := i.broker.CheckImport(ctx, wanted)
	if err != nil {
		return api.ImportPlan{}, err
	}
	return planOf(conn, args), checkImportInPlace(conn, args.Directory, replaced)
}

// Import stores an archive as it arrives, and makes a conversation of it if it is whole. After an error nothing has changed.
func (i *Imports) Import(ctx context.Context, conn Connection, body io.Reader) (api.Conversation, error) {
	if _, err := budget.Reserve(ctx, archive.UploadBytes); err != nil {
		return api.Conversation{}, err
	}
	upload, err := archive.OpenUpload(body, maxImportBytes(conn))
	if err != nil {
		return api.Conversation{}, err
	}
	defer upload.Close()
	wanted, err := importOf(conn, upload.Import)
	if err != nil {
		return api.Conversation{}, err
	}
	c, err := i.broker.Import(ctx, wanted, func(ctx context.Context, fresh, replaced *job.Conversation) error {
		if err := checkImportInPlace(conn, upload.Import.Directory, replaced); err != nil {
			return err
		}
		owners := archive.Owners{Transcript: broker.TranscriptOwner(fresh.UID), Files: broker.WorkspaceOwner(fresh.UID)}
		chains, err := upload.Store(ctx, i.blobs, owners)
		if err != nil {
			return err
		}
		fresh.Checkpoint = job.Checkpoint{
			SessionID:  upload.Import.SessionID,
			Answered:   true,
			Transcript: chains.Transcript,
			Files:      chains.Files,
		}
		setWorkspace(fresh, upload.Import, planOf(conn, upload.Import))
		if replaced == nil || wanted.Revision == "" {
			return nil
		}
		return i.goOnFrom(ctx, fresh, replaced)
	})
	if err != nil {
		return api.Conversation{}, err
	}
	slog.InfoContext(ctx, "a session was imported", "caller", conn.Caller.ID, "agent", c.Address.Agent, "bytes", c.Stored())
	return describe(c), nil
}

func maxImportBytes(conn Connection) int64 { return int64(conn.Settings.MaxWorkspaceMB) << 20 }

// importOf checks the arguments and the caller's rights.
func importOf(conn Connection, args api.Import) (broker.Import, error) {
	agent, err := conn.agentName(args.Agent)
	if err != nil {
		return broker.Import{}, err
	}
	switch {
	case !conn.Caller.MayUse(agent):
		return broker.Import{}, &job.Error{Code: job.ForbiddenAgent}
	case job.Edit.Exceeds(conn.Caller.Ceiling):
		// A repository's set-up command would run what the files say.
		return broker.Import{}, job.Errorf(job.ForbiddenPermission, "an import writes a workspace, so it needs the permission edit")
	case !slices.Contains(config.BuiltInAgents(), agent):
		return broker.Import{}, fmt.Errorf("%s is an added agent, whose sessions cannot be imported", agent)
	}
	if err := checkImport(conn, args); err != nil {
		return broker.Import{}, err
	}
	address := job.Address{Caller: conn.Caller.ID, Agent: agent, ID: args.ContextID}
	return broker.Import{Address: address, Replace: args.Replace, Revision: args.Revision}, nil
}

func checkImport(conn Connection, args api.Import) error {
	// The session's ID and the commit go into command lines on a worker.
	sessionID, err := uuid.Parse(args.SessionID)
	switch {
	case err != nil || sessionID.String() != args.SessionID:
		return errors.New("sessionId must be a UUID in lower case")
	case args.ContextID == "":
		return errors.New("contextId must name the conversation")
	case args.Subfolder != "" && !snapshot.IsCleanPath(args.Subfolder):
		return errors.New("subfolder must be a path inside the workspace")
	case args.Directory != "" && (args.Repo != nil || args.Subfolder != ""):
		return errors.New("a conversation in a folder of yours has neither repo nor subfolder")
	case args.Repo != nil && (args.Repo.Path != "" || !commitPattern.MatchString(args.Repo.Commit)):
		return errors.New("repo must lie at the top of the workspace, and its commit must be a whole hash")
	}
	err = errors.Join(checkID(conn.Settings, "contextId", args.ContextID), checkDirectory(args.Directory))
	if args.Repo == nil || args.Repo.URL == "" {
		return err
	}
	if _, parseErr := repo.Parse(args.Repo.URL); parseErr != nil {
		return fmt.Errorf("repo: %w", parseErr)
	}
	return errors.Join(err, repo.CheckRef("ref", args.Repo.Ref))
}

// checkImportInPlace lets a remote caller name only the folder that a worker has already let the conversation work in.
// A worker's errors about any other would tell what exists on its machine.
func checkImportInPlace(conn Connection, directory string, replaced *job.Conversation) error {
	isLocal := conn.Client.Profile != "" && filepath.IsAbs(directory)
	if directory == "" || isLocal || replaced != nil && replaced.Workspace.Directory == directory {
		return nil
	}
	return errors.New("only the local engine can go on in a folder of yours: leave --in-place out to import a copy")
}

// planOf finds the address by which the caller may use the import's repository. A desk often reaches by ssh what the workers
// reach by https, so the other form counts too.
func planOf(conn Connection, args api.Import) api.ImportPlan {
	plan := api.ImportPlan{MaxBytes: maxImportBytes(conn)}
	if args.Repo == nil || args.Repo.URL == "" || args.Repo.Commit == "" {
		return plan
	}
	given := repo.WithoutUser(args.Repo.URL)
	for _, address := range []string{given, repo.OtherForm(given)} {
		grant, err := repo.Decide(address, conn.Settings.AllowedRepos, conn.Caller.Repos)
		switch {
		case err == nil && grant.Credentials:
			return api.ImportPlan{URL: address, MaxBytes: plan.MaxBytes}
		case err == nil && plan.URL == "":
			plan.URL = address
			plan.Hint = "The conversation cannot be pushed, since that needs " + address + " in SHIM_ALLOWED_REPOS, and in your `repos`."
		case err != nil && plan.Hint == "":
			plan.Hint = "The conversation can neither fetch nor be pushed, since " + job.AsError(err, job.WorkspaceError).Detail + "."
		}
	}
	return plan
}

// setWorkspace says where an imported conversation works, and what its changes are measured from.
func setWorkspace(c *job.Conversation, args api.Import, plan api.ImportPlan) {
	if args.Directory != "" {
		// With a folder of its own on the worker, the conversation counts as begun, and so keeps its directory.
		// The worker decides at each turn whether it may work there.
		c.Workspace = job.Workspace{Folder: job.NewToken(), Directory: args.Directory}
		return
	}
	c.Workspace = job.Workspace{Private: true, Subfolder: args.Subfolder}
	c.Checkpoint.Notice = importNotice
	c.Checkpoint.SetUpIgnored = true // Otherwise a worker takes the untracked files for a set-up command's output, and hides them.
	if args.Repo != nil {
		c.Checkpoint.BaseCommit = args.Repo.Commit
	}
	if plan.URL != "" {
		c.Workspace.Source = job.Source{Repo: plan.URL, Ref: args.Repo.Ref}
	}
}

// goOnFrom gives a conversation that returns from an agent's own CLI what it had before: its worker, if only that sees its folder,
// its repositories, if it had several, and its pushes, so that the next can go to the same branch.
func (i *Imports) goOnFrom(ctx context.Context, fresh, replaced *job.Conversation) error {
	if fresh.Workspace.Directory != "" && fresh.Workspace.Directory == replaced.Workspace.Directory {
		fresh.Workspace.Pinned = replaced.Workspace.Pinned
		fresh.LastWorker = replaced.LastWorker
	}
	hasSeveral := len(replaced.Workspace.Sources) > 0 && fresh.Checkpoint.Files.Head != nil && fresh.Checkpoint.BaseCommit == ""
	if hasSeveral {
		fresh.Workspace.Sources = replaced.Workspace.Sources
		fresh.Checkpoint.Imported = job.BaseCommits(replaced.Checkpoint.Mounts())
	} else if !repo.Same(fresh.Workspace.Source.Repo, replaced.Workspace.Source.Repo) {
		return nil
	}
	fresh.Checkpoint.PushedCommits = replaced.Checkpoint.PushedCommits
	for _, push := range replaced.Checkpoint.Pushes {
		if push.Objects != nil {
			var err error
			if push.Objects, err = i.copyBlob(ctx, push.Objects, broker.ChangesOwner(fresh.UID)); err != nil {
				return job.AsError(err, job.StoreError)
			}
		}
		fresh.Checkpoint.Pushes = append(fresh.Checkpoint.Pushes, push)
	}
	return nil
}

func (i *Imports) copyBlob(ctx context.Context, ref *blob.Ref, owner string) (*blob.Ref, error) {
	writer := i.blobs.Create(ctx, owner)
	if _, err := io.Copy(writer, blob.NewReader(ctx, i.blobs, ref)); err != nil {
		return nil, err
	}
	return writer.Finish()
}

package native

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentshim/agentshim/internal/native/outgoing"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/worker/agent"
)

// ImportOptions say which native session to import, and what of its folder. The paths in them are absolute.
type ImportOptions struct {
	// SessionID is empty for the latest session in Dir, or else in Here.
	SessionID string
	// Agent, if set, is the only agent whose sessions count.
	Agent string
	// Here is the current folder. Dir, if set, takes the place of both that and the session's own.
	Here, Dir string

	// ContextID defaults to the conversation that the session came from, or else to the session's ID.
	ContextID string
	Replace   bool

	// InPlace has the conversation work in the folder itself, and NoFiles in an empty workspace. Neither takes any file.
	InPlace, NoFiles bool
	// Include names ignored files and folders to take.
	Include []string
	// Repo, if set, takes the place of the remote's address.
	Repo string
	// History is how many of the commits that the remote has are taken too.
	History int
}

// Imported is a conversation that was made of a native session.
type Imported struct {
	api.Conversation
	// Top is the folder whose files were taken, and Files is how many.
	Top   string `json:"top,omitempty"`
	Files int    `json:"files"`
	// Ignored are the paths in Top that were left out.
	Ignored []string `json:"ignored,omitempty"`
	Notes   []string `json:"notes,omitempty"`
}

// Import makes a conversation of a native session and of its folder as that is now. It changes neither.
func (m Machine) Import(ctx context.Context, options ImportOptions) (Imported, error) {
	name, session, err := m.findSession(options)
	if err != nil {
		return Imported{}, err
	}
	session.Dir = config.RealPath(cmp.Or(options.Dir, session.Dir))
	description, err := m.describe(name, session, options)
	if err != nil {
		return Imported{}, err
	}
	var folder *outgoing.Folder
	if description.Directory == "" && !options.NoFiles {
		if folder, err = m.findFolder(ctx, session, options, &description); err != nil {
			return Imported{}, err
		}
	}
	plan, err := m.Gateway.CheckImport(ctx, description)
	if err != nil {
		return Imported{}, err
	}
	if plan.URL != "" {
		description.Repo.URL = plan.URL
	}
	imported, err := m.upload(ctx, upload{description: description, session: session, folder: folder, maxBytes: plan.MaxBytes})
	if err != nil {
		return Imported{}, err
	}
	if plan.Hint != "" {
		imported.Notes = append(imported.Notes, plan.Hint)
	}
	record := sessionRecord{ContextID: imported.ContextID, Revision: imported.Revision, Directory: imported.Directory}
	return imported, writeRecord(m.sessionFile(session.ID), record)
}

// findSession returns the session that the options mean, with its agent's name.
func (m Machine) findSession(options ImportOptions) (name string, session agent.NativeSession, err error) {
	agents := m.agents()
	if options.Agent != "" {
		if m.CLIs[options.Agent] == nil {
			return "", session, fmt.Errorf("only the sessions of %s can be imported", strings.Join(agents, ", "))
		}
		agents = []string{options.Agent}
	}
	id := strings.ToLower(options.SessionID)
	if id != "" && !agent.IsSessionID(id) {
		return "", session, fmt.Errorf("%q is no session's id, which is a whole UUID: leave it out for this folder's latest", id)
	}
	dir := config.RealPath(cmp.Or(options.Dir, options.Here))
	find := func(cli agent.Native) (agent.NativeSession, bool) {
		if id == "" {
			return cli.LatestSession(m.host(), dir)
		}
		return cli.FindSession(m.host(), id)
	}
	for _, candidate := range agents {
		if found, ok := find(m.CLIs[candidate]); ok && (name == "" || found.Modified().After(session.Modified())) {
			name = candidate
			session = found
		}
	}
	anyOf := strings.Join(agents, " or ")
	switch {
	case name != "":
		return name, session, nil
	case id == "":
		return "", session, fmt.Errorf("no session of %s has worked in %s: go to its folder, or give its id", anyOf, dir)
	}
	return "", session, fmt.Errorf("no session of %s has the id %s: if yours lie elsewhere, set CLAUDE_CONFIG_DIR, CODEX_HOME or "+
		"GEMINI_CLI_HOME as for the CLI", anyOf, id)
}

// describe says which conversation a session is to become. One that came from a conversation goes back to it.
func (m Machine) describe(name string, session agent.NativeSession, options ImportOptions) (api.Import, error) {
	description := api.Import{
		ContextID: cmp.Or(options.ContextID, session.ID),
		Agent:     name,
		SessionID: session.ID,
		Replace:   options.Replace,
	}
	if options.InPlace {
		description.Directory = session.Dir
	}
	earlier, err := readRecord[sessionRecord](m.sessionFile(session.ID))
	if earlier == nil || options.ContextID != "" && options.ContextID != earlier.ContextID {
		return description, err
	}
	description.ContextID = earlier.ContextID
	description.Revision = earlier.Revision
	// A folder with another path than the worker's may be another checkout, whose changes the worker would never see.
	isSameFolder := earlier.Directory == session.Dir || options.InPlace && options.Dir == ""
	if earlier.Directory != "" && isSameFolder && !options.NoFiles {
		description.Directory = earlier.Directory
	}
	return description, nil
}

// upload is an import that the gateway has agreed to.
type upload struct {
	description api.Import
	session     agent.NativeSession
	// folder is nil if no files are taken.
	folder   *outgoing.Folder
	maxBytes int64
}

// upload writes the archive to disk first, so that a file which cannot be read costs no upload, and a slow disk stalls none.
func (m Machine) upload(ctx context.Context, u upload) (Imported, error) {
	scratch, err := os.MkdirTemp("", "agentshim-import-")
	if err != nil {
		return Imported{}, err
	}
	defer removeTemporary(scratch)
	archive := outgoing.Archive{Import: u.description, Transcript: outgoing.Files{}}
	transcriptDir := filepath.Join(scratch, api.ArchiveTranscript)
	if err := m.CLIs[u.description.Agent].CopySession(u.session, transcriptDir); err != nil {
		return Imported{}, fmt.Errorf("the session %s cannot be read: %w", u.session.ID, err)
	}
	if err := archive.Transcript.AddTree(".", transcriptDir); err != nil {
		return Imported{}, err
	}
	var imported Imported
	if u.folder != nil {
		u.folder.Scratch = scratch
		collected, err := m.collect(ctx, *u.folder, u.session)
		if err != nil {
			return Imported{}, err
		}
		archive.Workspace = collected.Files
		imported = Imported{Top: u.folder.Top, Files: countFiles(collected.Files), Ignored: collected.Ignored}
	}
	file, err := os.Create(filepath.Join(scratch, "archive"))
	if err != nil {
		return Imported{}, err
	}
	if err := errors.Join(archive.Write(ctx, file, u.maxBytes), file.Close()); err != nil {
		return Imported{}, err
	}
	imported.Conversation, err = m.Gateway.Import(ctx, file.Name())
	return imported, err
}

func countFiles(files outgoing.Files) int {
	count := 0
	for name := range files {
		if !strings.Contains("/"+name+"/", "/.git/") {
			count++
		}
	}
	return count
}

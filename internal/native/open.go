package native

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/agentshim/agentshim/internal/native/incoming"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/disk"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/git/gitcmd"
)

// openedDir is the folder in the user's home that has the opened folders by default. It is not the current one,
// which is mostly a checkout, and whose trust and settings a folder inside it would inherit.
const openedDir = "agentshim-sessions"

// OpenOptions say which conversation to open, and where.
type OpenOptions struct {
	Conversation api.ConversationRef
	// Dir is the absolute path of the folder to make. For a conversation in a folder of the user's, it is the folder to go on in.
	Dir string
	// LastSaved opens a conversation that has later work as it was last saved.
	LastSaved bool
}

// Opened is a conversation that the user's own CLI can go on with.
type Opened struct {
	Agent     string `json:"agent"`
	SessionID string `json:"sessionId"`
	// Dir is where the CLI has to be started.
	Dir string `json:"directory"`
	// Top is the folder that was made, which is Dir or lies above it. It is empty for a folder of the user's.
	Top string `json:"top,omitempty"`
	// Withheld are paths in Top. The agent's versions lie in WithheldDir.
	Withheld    []incoming.Withheld `json:"withheld,omitempty"`
	WithheldDir string              `json:"withheldDirectory,omitempty"`
	Notes       []string            `json:"notes,omitempty"`
}

// Open makes a native session of a conversation, and a new folder with its files. The conversation itself is unchanged.
func (m Machine) Open(ctx context.Context, options OpenOptions) (Opened, error) {
	conversation, err := m.Gateway.Conversation(ctx, options.Conversation)
	if err != nil {
		return Opened{}, err
	}
	if err := m.checkOpenable(conversation, options.LastSaved); err != nil {
		return Opened{}, err
	}
	open := m.openInNewFolder
	if conversation.Directory != "" {
		open = m.openInPlace
	}
	opened, err := open(ctx, conversation, options.Dir)
	if err != nil {
		return Opened{}, err
	}
	record := sessionRecord{ContextID: conversation.ContextID, Revision: conversation.Revision, Directory: conversation.Directory}
	return opened, writeRecord(m.sessionFile(opened.SessionID), record)
}

func (m Machine) checkOpenable(c api.Conversation, lastSaved bool) error {
	switch {
	case m.CLIs[c.Agent] == nil:
		return fmt.Errorf("%s is an added agent, and agentshim does not know how its own CLI keeps sessions: "+
			"take the files and the transcript with `agentshim sessions export`", c.Agent)
	case len(c.Jobs) > 0 && (!lastSaved || c.SessionID == nil):
		remedy := "wait for it with `agentshim jobs wait " + c.Jobs[0] + "`, or stop it"
		if c.SessionID != nil {
			remedy += ", or add --last-saved to go on from the turn before"
		}
		return fmt.Errorf("%q has the unfinished job %s: %s", c.ContextID, c.Jobs[0], remedy)
	case c.Unsaved && !lastSaved:
		return fmt.Errorf("the last turn of %q could not be saved, and only its worker has it: "+
			"send another message, which saves it, or add --last-saved to go on without it", c.ContextID)
	case c.SessionID == nil || !agent.IsSessionID(*c.SessionID):
		return fmt.Errorf("%q has no session to go on with, since its CLI has saved none: send it a message first", c.ContextID)
	}
	return nil
}

// openInPlace opens a conversation that works in a folder of the user's. It changes nothing there.
func (m Machine) openInPlace(ctx context.Context, c api.Conversation, dir string) (Opened, error) {
	if dir == "" && !m.isGatewayHere() {
		return Opened{}, fmt.Errorf("%q works in %s on its worker, and that folder is not stored: "+
			"give --dir with the folder that has its files here", c.ContextID, c.Directory)
	}
	dir = config.RealPath(cmp.Or(dir, c.Directory))
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return Opened{}, fmt.Errorf("%q works in a folder of yours, and %s is none here: give its path with --dir", c.ContextID, dir)
	}
	staging, err := os.MkdirTemp("", "agentshim-open-")
	if err != nil {
		return Opened{}, err
	}
	defer removeTemporary(staging)
	if _, err := m.download(ctx, c, staging); err != nil {
		return Opened{}, err
	}
	id, err := m.addSession(c, staging, dir)
	return Opened{Agent: c.Agent, SessionID: id, Dir: dir}, err
}

// isGatewayHere reports whether the gateway runs on this machine, as far as its address shows.
func (m Machine) isGatewayHere() bool {
	address, err := url.Parse(m.Settings.URL)
	return m.Settings.URL == "" || err == nil && (address.Hostname() == "localhost" || net.ParseIP(address.Hostname()).IsLoopback())
}

// openInNewFolder prepares the folder under another name, so that it appears only when it is whole and safe.
func (m Machine) openInNewFolder(ctx context.Context, c api.Conversation, dir string) (Opened, error) {
	top, err := m.chooseTop(c.ContextID, dir)
	if err != nil {
		return Opened{}, err
	}
	staging, err := os.MkdirTemp(filepath.Dir(top), ".agentshim-open-")
	if err != nil {
		return Opened{}, err
	}
	defer removeTemporary(staging)
	received, err := m.download(ctx, c, staging)
	if err != nil {
		return Opened{}, err
	}
	if top, err = m.chooseTop(c.ContextID, dir); err != nil { // Something else may have taken it meanwhile.
		return Opened{}, err
	}
	if err := os.Rename(filepath.Join(staging, incoming.WorkspaceDir), top); err != nil {
		return Opened{}, err
	}
	opened, err := m.finishFolder(c, received, staging, top)
	if err != nil {
		return Opened{}, errors.Join(err, disk.RemoveAll(top), disk.RemoveAll(withheldDir(top)))
	}
	return opened, nil
}

var notPlain = regexp.MustCompile(`[^\p{L}\p{N}_-]+`)

// chooseTop returns the real path of a folder to make, and makes the one above it. Without dir, it goes by the conversation's name.
func (m Machine) chooseTop(contextID, dir string) (string, error) {
	isFree := func(top string) bool { return !exists(top) && !exists(withheldDir(top)) }
	if dir != "" && !isFree(dir) {
		return "", fmt.Errorf("%s, or %s, exists: give --dir a folder that does not", dir, withheldDir(dir))
	}
	if dir == "" {
		const maxNameChars = 50
		name := cmp.Or(strings.Trim(notPlain.ReplaceAllString(job.CutChars(contextID, maxNameChars), "-"), "-"), "conversation")
		first := filepath.Join(m.Settings.Home(), openedDir, name)
		dir = first
		for n := 2; !isFree(dir); n++ {
			dir = first + "-" + strconv.Itoa(n)
		}
	}
	if err := os.MkdirAll(filepath.Dir(dir), os.ModePerm); err != nil {
		return "", err
	}
	return config.RealPath(dir), nil
}

// removeTemporary ignores a failure, which only wastes space.
func removeTemporary(dir string) { _ = disk.RemoveAll(dir) }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (m Machine) download(ctx context.Context, c api.Conversation, staging string) (incoming.Result, error) {
	archive, err := m.Gateway.OpenExport(ctx, c)
	if err != nil {
		return incoming.Result{}, err
	}
	defer archive.Close()
	options := incoming.Options{Git: gitcmd.New(m.Settings), Starts: c.Repos, HooksPath: m.usersHooksPath(ctx, staging)}
	received, err := incoming.Receive(ctx, archive, staging, options)
	if err != nil {
		return incoming.Result{}, fmt.Errorf("%q was not opened: %w", c.ContextID, err)
	}
	return received, nil
}

// usersHooksPath returns the core.hooksPath that the user has set for all repositories, or "". git runs in an empty folder.
func (m Machine) usersHooksPath(ctx context.Context, empty string) string {
	path, _ := m.usersGit().In(empty).Run(ctx, "config", "--global", "--includes", "--type=path", "core.hooksPath")
	return path
}

// finishFolder puts the withheld files beside a new folder, and gives it its session and its record.
func (m Machine) finishFolder(c api.Conversation, received incoming.Result, staging, top string) (Opened, error) {
	opened := Opened{Agent: c.Agent, Dir: top, Top: top, Withheld: received.Withheld, Notes: received.Notes}
	if inside := filepath.Join(top, c.Subfolder); config.Contains(top, inside) && config.RealPath(inside) == inside && exists(inside) {
		opened.Dir = inside
	}
	if withheld := filepath.Join(staging, incoming.WithheldDir); exists(withheld) {
		opened.WithheldDir = withheldDir(top)
		if err := os.Rename(withheld, opened.WithheldDir); err != nil {
			return Opened{}, err
		}
	}
	if len(c.LeftOut) > 0 {
		opened.Notes = append(opened.Notes, fmt.Sprintf("These folders were not stored, so rebuild them if need be: %q.", c.LeftOut))
	}
	if c.Origin != "" {
		opened.Notes = append(opened.Notes, fmt.Sprintf("This is a copy of %s. Other branches, and the ignored files that the agent "+
			"did not touch, are only there. Once an import has replaced the conversation, it can no longer be applied there.", c.Origin))
	}
	if exists(filepath.Join(top, ".git", "shallow")) {
		opened.Notes = append(opened.Notes, "For older history, run `git fetch --unshallow`.")
	}
	record := folderRecord{Top: top, Starts: c.Repos}
	for _, file := range received.Withheld {
		record.Withheld = append(record.Withheld, withheldRecord{Withheld: file, Placed: fingerprint(filepath.Join(top, file.Path))})
	}
	if err := writeRecord(m.folderFile(top), record); err != nil {
		return Opened{}, err
	}
	var err error
	opened.SessionID, err = m.addSession(c, staging, opened.Dir)
	return opened, err
}

// addSession gives the user's CLI the conversation's transcript, and returns the ID of the new session.
func (m Machine) addSession(c api.Conversation, staging, dir string) (string, error) {
	stored := os.DirFS(filepath.Join(staging, incoming.TranscriptDir))
	session, err := m.CLIs[c.Agent].AddSession(m.host(), stored, *c.SessionID, dir)
	if err != nil {
		return "", fmt.Errorf("%q was not opened, since its transcript cannot be made a session of your %s: %w", c.ContextID, c.Agent, err)
	}
	return session.ID, nil
}

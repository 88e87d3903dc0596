package gemini

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/agentshim/agentshim/services/worker/agent"
)

// The user's CLI keeps a session as tmp/PROJECT/chats/session-TIME-ID.jsonl, with only the start of the ID.
// It finds a folder's project by the file in it that names the folder, whether or not its projects.json has that folder.
const projectMarker = ".project_root"

func projectsDir(host agent.Host) string { return filepath.Join(userHome(host), geminiDir, "tmp") }

// FindSession implements agent.Native.
func (Adapter) FindSession(host agent.Host, id string) (agent.NativeSession, bool) {
	home := projectsDir(host)
	for _, file := range agent.GlobNewestFirst(os.DirFS(home), "*/chats/"+sessionPattern(id)) {
		if session, ok := readSession(home, file); ok && session.ID == id {
			return session, true
		}
	}
	return agent.NativeSession{}, false
}

func sessionPattern(id string) string { return "session-*" + transcript{sessionID: id}.nameSuffix() }

// LatestSession implements agent.Native.
func (Adapter) LatestSession(host agent.Host, dir string) (agent.NativeSession, bool) {
	home := projectsDir(host)
	project := findProject(home, dir)
	if project == "" {
		return agent.NativeSession{}, false
	}
	for _, file := range agent.GlobNewestFirst(os.DirFS(home), project+"/chats/session-*.jsonl") {
		if session, ok := readSession(home, file); ok {
			return session, true
		}
	}
	return agent.NativeSession{}, false
}

// readSession returns the session in a file, unless that holds no conversation or a subagent's.
func readSession(home, file string) (agent.NativeSession, bool) {
	h, err := loadHistory(os.DirFS(home), file)
	if err != nil {
		return agent.NativeSession{}, false
	}
	project, _, _ := strings.Cut(file, "/")
	session := agent.NativeSession{ID: h.header.text("sessionId"), Dir: folderOfProject(home, project), Home: home, File: file}
	return session, agent.IsSessionID(session.ID) && !h.isStub() && h.header.text("kind") != "subagent"
}

func loadHistory(files fs.FS, name string) (*history, error) {
	file, err := files.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	log, err := io.ReadAll(io.LimitReader(file, maxTranscriptBytes))
	if len(log) == maxTranscriptBytes {
		return nil, fmt.Errorf("the transcript is over %d MiB", maxTranscriptBytes>>20)
	}
	return readHistory(log), err
}

func folderOfProject(home, project string) string {
	marker, _ := os.ReadFile(filepath.Join(home, project, projectMarker)) // Without it, the folder is not known.
	return strings.TrimSpace(string(marker))
}

// findProject returns the name of a folder's project, or "".
func findProject(home, dir string) string {
	projects, _ := os.ReadDir(home) // Without the folder, there is none.
	for _, project := range projects {
		folder := folderOfProject(home, project.Name())
		if folder == dir || runtime.GOOS == "windows" && strings.EqualFold(folder, dir) {
			return project.Name()
		}
	}
	return ""
}

// CopySession implements agent.Native. The file stays as it is, since a worker repairs it before each load.
func (Adapter) CopySession(session agent.NativeSession, to string) error {
	file, err := os.Open(filepath.Join(session.Home, session.File))
	if err != nil {
		return err
	}
	defer file.Close()
	return agent.CopyPrivate(filepath.Join(to, path.Base(session.File)), file)
}

// AddSession implements agent.Native. The header is made anew, since the CLI opens to the agent whichever folders that lists.
func (Adapter) AddSession(host agent.Host, stored fs.FS, id, dir string) (agent.NativeSession, error) {
	h, err := storedHistory(stored, id)
	if err != nil {
		return agent.NativeSession{}, err
	}
	session := agent.NativeSession{ID: uuid.NewString(), Dir: dir, Home: projectsDir(host)}
	dirHash := sha256.Sum256([]byte(dir))
	project, err := ensureProject(session.Home, dir, "agentshim-"+session.ID[:8])
	if err != nil {
		return agent.NativeSession{}, err
	}
	now := time.Now().UTC()
	session.File = path.Join(project, "chats", "session-"+now.Format("2006-01-02T15-04")+transcript{sessionID: session.ID}.nameSuffix())
	stamp := now.Format(timestampLayout) // The CLI deletes a session that was last updated a month ago.
	h.header = record{
		"sessionId":   encode(session.ID),
		"projectHash": encode(hex.EncodeToString(dirHash[:])),
		"startTime":   encode(stamp),
		"lastUpdated": encode(stamp),
		"kind":        encode("main"),
	}
	lines := encodeLines(h.snapshot(repair(h.messages())))
	return session, agent.CopyPrivate(filepath.Join(session.Home, session.File), bytes.NewReader(lines))
}

// storedHistory returns the conversation with that ID among the files of a TranscriptDir.
func storedHistory(stored fs.FS, id string) (*history, error) {
	for _, file := range agent.GlobNewestFirst(stored, sessionPattern(id)) {
		h, err := loadHistory(stored, file)
		switch {
		case err != nil:
			return nil, err
		case h.unknown:
			return nil, errors.New("the transcript has a kind of record that this agentshim does not know: upgrade agentshim")
		case len(h.order) > 0 && !h.isStub():
			return h, nil
		}
	}
	return nil, agent.ErrNoMessages
}

// ensureProject returns the name of a folder's project, and makes one under the given name if there is none.
func ensureProject(home, dir, name string) (string, error) {
	if project := findProject(home, dir); project != "" {
		return project, nil
	}
	return name, agent.CopyPrivate(filepath.Join(home, name, projectMarker), strings.NewReader(dir))
}

// ResumeArgs implements agent.Native.
func (Adapter) ResumeArgs(id string) []string { return []string{"--resume", id} }

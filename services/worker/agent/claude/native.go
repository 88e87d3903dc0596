package claude

import (
	"bufio"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode/utf16"

	"github.com/google/uuid"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonl"
)

// The user's CLI keeps a session as projects/FOLDER/ID.jsonl, with the tools' long outputs in projects/FOLDER/ID/tool-results.
const (
	sessionSuffix  = ".jsonl"
	toolResultsDir = "tool-results"
	// maxProjectChars is where the CLI cuts the name of a project's folder. It adds a hash to a name that it has cut.
	maxProjectChars = 200
)

func projectsDir(host agent.Host) string { return filepath.Join(userConfigDir(host), "projects") }

// projectFolder returns the name of the folder with a directory's sessions, without any hash.
func projectFolder(dir string) string {
	var name []byte
	for _, unit := range utf16.Encode([]rune(dir)) {
		isKept := unit >= '0' && unit <= '9' || unit >= 'a' && unit <= 'z' || unit >= 'A' && unit <= 'Z'
		if !isKept {
			unit = '-'
		}
		name = append(name, byte(unit))
	}
	return string(name[:min(len(name), maxProjectChars)])
}

// FindSession implements agent.Native.
func (Adapter) FindSession(host agent.Host, id string) (agent.NativeSession, bool) {
	home := projectsDir(host)
	projects, _ := os.ReadDir(home) // Without the folder, there is no session.
	var found agent.NativeSession
	for _, project := range projects { // A pattern would list every session of every project.
		session, ok := readSession(home, path.Join(project.Name(), id+sessionSuffix))
		if ok && (found.ID == "" || session.Modified().After(found.Modified())) {
			found = session
		}
	}
	return found, found.ID != ""
}

// LatestSession implements agent.Native.
func (Adapter) LatestSession(host agent.Host, dir string) (agent.NativeSession, bool) {
	home := projectsDir(host)
	pattern := projectFolder(dir)
	if len(pattern) == maxProjectChars {
		pattern += "*"
	}
	for _, file := range agent.GlobNewestFirst(os.DirFS(home), pattern+"/*"+sessionSuffix) {
		if session, ok := readSession(home, file); ok && session.Dir == dir { // Two folders may share a name.
			return session, true
		}
	}
	return agent.NativeSession{}, false
}

// readSession returns the session in a file, if that has a message.
// Its folder is the one that the file is kept under, since a session that has entered a worktree moves there.
func readSession(home, file string) (agent.NativeSession, bool) {
	session := agent.NativeSession{ID: strings.TrimSuffix(path.Base(file), sessionSuffix), Home: home, File: file}
	err := jsonl.Each(os.DirFS(home), file, func(row jsonl.Record) error {
		dir := row.Text("cwd")
		if dir == "" || !isMessage(row) {
			return nil
		}
		session.Dir = cmp.Or(session.Dir, dir)
		name := projectFolder(dir)
		if name == path.Dir(file) || len(name) == maxProjectChars && strings.HasPrefix(file, name) {
			session.Dir = dir
			return fs.SkipAll
		}
		return nil
	})
	return session, err == nil && session.Dir != "" && agent.IsSessionID(session.ID)
}

// CopySession implements agent.Native.
func (Adapter) CopySession(session agent.NativeSession, to string) error {
	from := os.DirFS(filepath.Join(session.Home, path.Dir(session.File)))
	return copySession(from, session.ID, agent.NativeSession{ID: session.ID, Dir: session.Dir, Home: to, File: session.ID + sessionSuffix})
}

// AddSession implements agent.Native. The CLI finds a session by its ID under any project, so a folder without its hash serves.
func (Adapter) AddSession(host agent.Host, stored fs.FS, id, dir string) (agent.NativeSession, error) {
	session := agent.NativeSession{ID: uuid.NewString(), Dir: dir, Home: projectsDir(host)}
	session.File = path.Join(projectFolder(dir), session.ID+sessionSuffix)
	return session, copySession(stored, id, session)
}

// ResumeArgs implements agent.Native.
func (Adapter) ResumeArgs(id string) []string { return []string{"--resume", id} }

// copySession writes the session with an ID, which lies at the top of from, as another.
func copySession(from fs.FS, id string, to agent.NativeSession) error {
	file := filepath.Join(to.Home, to.File)
	sideDir := strings.TrimSuffix(file, sessionSuffix)
	resultsDir := filepath.Join(sideDir, toolResultsDir)
	rewriter := newRewriter(id, to, resultsDir)
	err := agent.CreatePrivate(file, func(out *bufio.Writer) error { return rewriter.copy(from, out) })
	if err != nil {
		return err
	}
	if err := copyToolResults(from, path.Join(id, toolResultsDir), resultsDir); err != nil {
		return errors.Join(err, os.Remove(file), os.RemoveAll(sideDir))
	}
	return nil
}

func copyToolResults(from fs.FS, dir, to string) error {
	entries, _ := fs.ReadDir(from, dir) // Most sessions have none.
	for _, entry := range entries {
		if !entry.Type().IsRegular() {
			continue
		}
		result, err := from.Open(path.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		err = agent.CopyPrivate(filepath.Join(to, entry.Name()), result)
		if err := errors.Join(err, result.Close()); err != nil {
			return err
		}
	}
	return nil
}

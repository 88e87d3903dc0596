package codex

import (
	"bufio"
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/google/uuid"
	"github.com/pelletier/go-toml/v2"

	"github.com/agentshim/agentshim/services/worker/agent"
	"github.com/agentshim/agentshim/services/worker/agent/jsonl"
)

// The CLI keeps a thread in a rollout, as sessions/YEAR/MONTH/DAY/rollout-TIME-ID.jsonl. Going back to an earlier turn
// begins another rollout of the same thread, whose name has an ID of its own after the thread's.
const (
	dayLayout   = "2006/01/02"
	anyRollout  = "*/*/*/rollout-*"
	rolloutType = ".jsonl"
)

func sessionsDir(host agent.Host) string { return filepath.Join(userConfigDir(host), "sessions") }

// FindSession implements agent.Native.
func (Adapter) FindSession(host agent.Host, id string) (agent.NativeSession, bool) {
	home := sessionsDir(host)
	if !beganHere(os.DirFS(home), id) {
		return agent.NativeSession{}, false
	}
	file, err := currentRollout(os.DirFS(home), id)
	if err != nil {
		return agent.NativeSession{}, false
	}
	return readSession(home, file)
}

// beganHere looks for a thread's first rollout without listing every day, since the ID holds the time at which it began.
func beganHere(sessions fs.FS, id string) bool {
	parsed, err := uuid.Parse(id)
	if err != nil || parsed.Version() != 7 {
		return false
	}
	began := time.Unix(parsed.Time().UnixTime()).UTC()
	for days := -1; days <= 1; days++ { // The folder goes by the local time.
		pattern := path.Join(began.AddDate(0, 0, days).Format(dayLayout), "rollout-*-"+id+rolloutType)
		if names, _ := fs.Glob(sessions, pattern); len(names) > 0 {
			return true
		}
	}
	return false
}

func currentRollout(sessions fs.FS, id string) (string, error) {
	names := agent.GlobNewestFirst(sessions, anyRollout+"-"+id+"*"+rolloutType)
	if len(names) == 0 {
		return "", fmt.Errorf("no rollout has the thread %s", id)
	}
	return names[0], nil
}

// LatestSession implements agent.Native.
func (Adapter) LatestSession(host agent.Host, dir string) (agent.NativeSession, bool) {
	home := sessionsDir(host)
	for _, file := range agent.GlobNewestFirst(os.DirFS(home), anyRollout+rolloutType) {
		if session, ok := readSession(home, file); ok && session.Dir == dir {
			return session, true
		}
	}
	return agent.NativeSession{}, false
}

// readSession returns the session in a rollout, unless that is a subagent's, whose source is an object.
func readSession(home, file string) (agent.NativeSession, bool) {
	header, err := readHeader(os.DirFS(home), file)
	meta := header.Object("payload")
	session := agent.NativeSession{ID: meta.Text("id"), Dir: meta.Text("cwd"), Home: home, File: file}
	return session, err == nil && agent.IsSessionID(session.ID) && meta.Object("source")["subagent"] == nil
}

// CopySession implements agent.Native. The copy names no provider, so a worker goes on with its own.
func (Adapter) CopySession(session agent.NativeSession, to string) error {
	return copyThread(os.DirFS(session.Home), session.File, newSession(session.ID, session.Dir, to), "")
}

// AddSession implements agent.Native. The thread gets the user's provider, since on a terminal the CLI resumes no thread without one.
func (Adapter) AddSession(host agent.Host, stored fs.FS, id, dir string) (agent.NativeSession, error) {
	file, err := currentRollout(stored, id)
	if err != nil {
		return agent.NativeSession{}, err
	}
	newID, err := uuid.NewV7()
	if err != nil {
		return agent.NativeSession{}, err
	}
	var settings table
	if err := agent.ReadSettings(filepath.Join(userConfigDir(host), "config.toml"), toml.Unmarshal, &settings); err != nil {
		return agent.NativeSession{}, err
	}
	session := newSession(newID.String(), dir, sessionsDir(host))
	return session, copyThread(stored, file, session, cmp.Or(chosenProvider(settings).name, "openai"))
}

// ResumeArgs implements agent.Native.
func (Adapter) ResumeArgs(id string) []string { return []string{"resume", id} }

func newSession(id, dir, home string) agent.NativeSession {
	now := time.Now()
	name := "rollout-" + now.Format("2006-01-02T15-04-05") + "-" + id + rolloutType
	return agent.NativeSession{ID: id, Dir: dir, Home: home, File: path.Join(now.Format(dayLayout), name)}
}

// readHeader returns a rollout's first record, which describes its thread.
func readHeader(sessions fs.FS, file string) (header jsonl.Record, err error) {
	err = jsonl.Each(sessions, file, func(record jsonl.Record) error {
		header = record
		return fs.SkipAll
	})
	if err == nil && header.Text("type") != "session_meta" {
		return nil, agent.ErrNoMessages
	}
	return header, err
}

func copyThread(sessions fs.FS, file string, to agent.NativeSession, provider string) error {
	return agent.CreatePrivate(filepath.Join(to.Home, to.File), func(out *bufio.Writer) error {
		return (&rewriter{sessions: sessions, to: to, out: out}).copy(file, provider)
	})
}

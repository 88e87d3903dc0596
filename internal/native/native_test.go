package native

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentshim/agentshim/internal/client"
	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway"
	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
	"github.com/agentshim/agentshim/services/worker/agent/claude"
)

type files = map[string]string

// desk is a machine with a real gateway, and a checkout in which Claude Code has a session. The test plays the worker.
type desk struct {
	Machine
	t          *testing.T
	deployment *gatewaytest.Deployment
	home, dir  string
	// cutExports makes each export break off.
	cutExports bool
}

func newDesk(t *testing.T) *desk {
	t.Parallel()
	d := &desk{t: t, deployment: gatewaytest.New(t), home: config.RealPath(t.TempDir())}
	front, err := gateway.New(gateway.Options{
		Settings:  gatewaytest.Settings(t, nil),
		Broker:    d.deployment.Broker,
		Backend:   d.deployment.Backend,
		OnRefusal: func(context.Context, *job.Job) {},
	})
	testenv.Must(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if d.cutExports && r.URL.Path == "/api/export" {
			w = withoutLastByte{w}
		}
		front.Handler().ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	token := func(context.Context) (string, error) { return gatewaytest.OwnerToken, nil }
	d.Gateway = &client.Client{URL: server.URL, HTTP: server.Client(), Token: token}
	d.CLIs = CLIs{"claude": claude.Adapter{}}
	d.Settings = gatewaytest.Settings(t, map[string]string{
		"HOME": d.home, "PATH": os.Getenv("PATH"), "SHIM_URL": server.URL, "SHIM_DATA_DIR": d.home + "/data", "GIT_CONFIG_NOSYSTEM": "1",
	})
	d.Gateway.AgentWithSession = d.SessionFinder()
	d.dir = filepath.Join(d.home, "app")
	testenv.Commit(t, d.dir, files{"a": "1", ".gitignore": "*.log", ".claude/settings.json": "{}"})
	d.addNativeSession(d.dir)
	return d
}

type withoutLastByte struct{ http.ResponseWriter }

func (w withoutLastByte) Write(data []byte) (int, error) {
	_, err := w.ResponseWriter.Write(data[:len(data)-1])
	return len(data), err
}

func (d *desk) addNativeSession(dir string) {
	row, err := json.Marshal(map[string]any{"parentUuid": nil, "uuid": "a", "type": "user", "cwd": dir, "message": "hello"})
	testenv.Must(d.t, err)
	testenv.Must(d.t, os.RemoveAll(d.home+"/.claude"))
	testenv.Write(d.t, d.home+"/.claude/projects/any/"+gatewaytest.SessionID+".jsonl", string(row))
}

func (d *desk) mustImport(options ImportOptions) Imported {
	d.t.Helper()
	imported, err := d.Import(d.t.Context(), options)
	testenv.Must(d.t, err)
	return imported
}

func importAs(name string) ImportOptions {
	return ImportOptions{SessionID: gatewaytest.SessionID, ContextID: name}
}

func opening(name string) OpenOptions {
	return OpenOptions{Conversation: api.ConversationRef{ContextID: name}}
}

func (d *desk) mustOpen(options OpenOptions) Opened {
	d.t.Helper()
	opened, err := d.Open(d.t.Context(), options)
	testenv.Must(d.t, err)
	return opened
}

// send begins a turn, and leaves it unfinished.
func (d *desk) send(agent, name string) error {
	message := api.SendMessage{Agent: agent, ContextID: name, Text: job.NewToken()}
	message.WaitS = new(0.0)
	return d.Gateway.Call(d.t.Context(), "send_message", message, new(api.Turn))
}

// finishTurn ends the turn that send began, with a change to the checkpoint.
func (d *desk) finishTurn(change func(*job.Checkpoint)) {
	j := <-d.deployment.Accepted
	c, err := d.deployment.Broker.Conversation(d.t.Context(), j.Conversation)
	testenv.Must(d.t, err)
	outcome := gatewaytest.Answer("done")
	outcome.Checkpoint = &c.Checkpoint
	outcome.Checkpoint.Revision = job.NewToken()
	change(outcome.Checkpoint)
	d.deployment.Finish(j, outcome)
}

func (d *desk) wantError(err error, part string) {
	d.t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		d.t.Errorf("the error is %v, want %q", err, part)
	}
}

func (d *desk) wantNotOpened(options OpenOptions, cause string) {
	d.t.Helper()
	before, _ := filepath.Glob(filepath.Join(d.home, openedDir, "*"))
	_, err := d.Open(d.t.Context(), options)
	d.wantError(err, cause)
	after, _ := filepath.Glob(filepath.Join(d.home, openedDir, "*"))
	equal(d.t, after, before)
}

// stored returns a file of a conversation, or "" if it has none.
func (d *desk) stored(name, path string) string {
	var text strings.Builder
	_ = d.Gateway.ReadFile(d.t.Context(), api.ReadFile{ConversationRef: api.ConversationRef{ContextID: name}, Path: path}, &text, nil)
	return text.String()
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if difference := cmp.Diff(want, got); difference != "" {
		t.Errorf("-want +got:\n%s", difference)
	}
}

func TestOpeningNeverTakesAFolderThatExists(t *testing.T) {
	d := newDesk(t)
	d.mustImport(importAs("../a fix"))
	testenv.Write(t, filepath.Join(d.home, openedDir, "a-fix-2.withheld"), "")
	for _, want := range []string{"a-fix", "a-fix-3"} {
		equal(t, d.mustOpen(opening("../a fix")).Dir, filepath.Join(d.home, openedDir, want))
	}
	options := opening("../a fix")
	options.Dir = d.dir
	d.wantNotOpened(options, "exists")
}

func TestAConversationThatCannotBeOpenedSaysWhyAndLeavesNothing(t *testing.T) {
	d := newDesk(t)
	d.mustImport(importAs("fix"))
	lastSaved := opening("fix")
	lastSaved.LastSaved = true
	d.wantNotOpened(opening(gatewaytest.SessionID), `the sessionId of your conversation "fix"`)

	testenv.Must(t, d.send("claude", "fix"))
	d.wantNotOpened(opening("fix"), "has the unfinished job")
	d.mustOpen(lastSaved)
	d.finishTurn(func(c *job.Checkpoint) { c.Unsaved = true })
	d.wantNotOpened(opening("fix"), "could not be saved")
	d.mustOpen(lastSaved)

	d.cutExports = true
	d.wantNotOpened(lastSaved, "unexpected EOF")
	d.cutExports = false
	for id, cause := range map[string]string{"--settings=x": "has no session", "11111111-1111-4111-8111-111111111111": "its transcript"} {
		testenv.Must(t, d.send("claude", "fix"))
		d.finishTurn(func(c *job.Checkpoint) { c.SessionID = id })
		d.wantNotOpened(lastSaved, cause)
	}

	testenv.Must(t, d.send("codex", "other")) // This desk knows no such CLI.
	d.wantNotOpened(opening("other"), "is an added agent")
}

func TestWithheldSettingsGoBackUnlessTheUserHasChangedThem(t *testing.T) {
	d := newDesk(t)
	d.mustImport(importAs("fix"))
	// The test makes the agent's changes in an opened folder, and stores them by an import.
	agents := d.mustOpen(opening("fix")).Dir
	testenv.Commit(t, agents, files{".claude/settings.json": "agent's", ".mcp.json": "agent's", ".hooks/pre-commit": "agent's"})
	testenv.Write(t, d.home+"/.gitconfig", "[core]\nhooksPath = .hooks")
	testenv.Git(t, agents, "update-ref", "refs/remotes/origin/main", "HEAD")
	d.mustImport(ImportOptions{Here: agents, Replace: true})

	for round := range 2 { // The agent's commit does not become the first by going round.
		opened := d.mustOpen(opening("fix"))
		equal(t, len(opened.Withheld), 3)
		users := fmt.Sprint("user's ", round)
		testenv.Write(t, opened.Dir+"/.mcp.json", users)
		equal(t, d.mustImport(ImportOptions{Here: opened.Dir, Replace: true}).ContextID, "fix")
		equal(t, d.stored("fix", ".claude/settings.json"), "agent's")
		equal(t, d.stored("fix", ".hooks/pre-commit"), "agent's")
		equal(t, d.stored("fix", ".mcp.json"), users)
	}
}

func TestANativeSessionsIDLeadsToItsConversationOnceItIsImported(t *testing.T) {
	d := newDesk(t)
	d.wantError(d.send("claude", strings.ToUpper(gatewaytest.SessionID)), "is a session of your own claude")
	equal(t, d.mustImport(importAs("")).ContextID, gatewaytest.SessionID)
	testenv.Must(t, d.send("claude", gatewaytest.SessionID))
}

func TestAnImportThatWouldTakeTooMuchIsRefused(t *testing.T) {
	d := newDesk(t)
	refuses := func(options ImportOptions, cause string) {
		t.Helper()
		_, err := d.Import(t.Context(), options)
		d.wantError(err, cause)
	}
	refuses(ImportOptions{Here: d.home}, "no session of claude has worked in")
	refuses(ImportOptions{SessionID: "*"}, "no session's id")
	outside := importAs("fix")
	outside.Include = []string{d.home + "/.claude"}
	refuses(outside, "--include")

	d.Settings.DataDir = d.dir + "/data"
	testenv.Write(t, d.Settings.TokenFile(), "token")
	refuses(importAs("fix"), "holds logins")

	testenv.Commit(t, d.home, files{".ssh/id": "key"})
	d.addNativeSession(d.home)
	refuses(importAs("fix"), "holds all your own files")
	testenv.Write(t, d.home+"/notes/todo", "text")
	d.addNativeSession(d.home + "/notes")
	equal(t, d.mustImport(importAs("fix")).Top, d.home+"/notes")
}

package service

import (
	"bytes"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
)

func deskSession() api.Import {
	start := &api.Start{URL: "git@example.com:team/app.git", Ref: "main", Commit: strings.Repeat("a", 40)}
	return api.Import{ContextID: "desk", Agent: "claude", SessionID: gatewaytest.SessionID, Repo: start}
}

func (f *fixture) importSession(conn Connection, args api.Import) (api.Conversation, error) {
	plain := gatewaytest.ImportTar(f.t, args, "transcript/session.jsonl=a line")
	return f.Imports.Import(f.t.Context(), conn, bytes.NewReader(gatewaytest.Compress(f.t, plain)))
}

func (f *fixture) stored(conn Connection, contextID string) *job.Conversation {
	c, err := f.Broker.Conversation(f.t.Context(), job.Address{Caller: conn.Caller.ID, Agent: "claude", ID: contextID})
	testenv.Must(f.t, err)
	return c
}

func TestAnImportIsCheckedWhetherOrNotItsClientAskedFirst(t *testing.T) {
	f := newFixture(t)
	reader := connectionOf(t, "reader", "claude")
	reader.Caller.Ceiling = job.Read
	for cause, attempt := range map[string]struct {
		conn   Connection
		change func(*api.Import)
	}{
		"forbidden_agent":       {f.bob, func(a *api.Import) { a.Agent = "codex" }},
		"forbidden_permission":  {reader, func(*api.Import) {}},
		"must be a UUID":        {f.ann, func(a *api.Import) { a.SessionID = "--dangerously-skip-permissions" }},
		"a whole hash":          {f.ann, func(a *api.Import) { a.Repo.Commit = "--output=x" }},
		"name of a branch":      {f.ann, func(a *api.Import) { a.Repo.Ref = "-x" }},
		"leave the user":        {f.ann, func(a *api.Import) { a.Repo.URL = "https://ann:password@example.com/app" }},
		"inside the workspace":  {f.ann, func(a *api.Import) { a.Subfolder = "../home" }},
		"only the local engine": {f.ann, func(a *api.Import) { a.Repo, a.Directory = nil, "/etc" }},
	} {
		args := deskSession()
		attempt.change(&args)
		_, checkErr := f.Imports.Check(t.Context(), attempt.conn, args)
		_, importErr := f.importSession(attempt.conn, args)
		for _, err := range []error{checkErr, importErr} {
			if err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("the error is %v, want %q", err, cause)
			}
		}
	}
}

func TestAnImportGetsItsRemoteOnlyIfTheCallerMayUseIt(t *testing.T) {
	f := newFixture(t)
	f.ann.Settings = gatewaytest.Settings(t, map[string]string{"SHIM_ALLOWED_REPOS": "https://example.com/"})
	f.bob.Settings = f.ann.Settings
	f.ann.Caller.Repos.Prefixes = []string{"https://example.com/team/"}
	f.bob.Caller.Repos.Prefixes = []string{"https://example.com/other/"}
	for want, conn := range map[string]Connection{"https://example.com/team/app.git": f.ann, "": f.bob} {
		plan, err := f.Imports.Check(t.Context(), conn, deskSession())
		testenv.Must(t, err)
		_, err = f.importSession(conn, deskSession())
		testenv.Must(t, err)
		c := f.stored(conn, "desk")
		if plan.URL != want || c.Workspace.Source.Repo != want || (plan.Hint == "") != (want != "") || len(c.Checkpoint.Bases) > 0 {
			t.Errorf("%s has the plan %+v and the conversation %+v, want the remote %q and no base", conn.Caller.Name, plan, c, want)
		}
	}
}

func TestAConversationThatReturnsKeepsItsPushes(t *testing.T) {
	f := newFixture(t)
	_, err := f.importSession(f.ann, deskSession())
	testenv.Must(t, err)
	before := f.stored(f.ann, "desk")
	objects, err := blob.Write(t.Context(), f.Backend.Blobs, before.UID+"-changes", []byte("a pack"))
	testenv.Must(t, err)
	outcome := gatewaytest.Answer("pushed")
	outcome.Checkpoint = &before.Checkpoint
	outcome.Checkpoint.Pushes = []job.PushRecord{{Branch: "fix", Commit: "c", Own: "o", Objects: objects}}
	f.Finish(f.start(f.ann, message("desk", "push")), outcome)

	back := deskSession()
	back.Replace = true
	back.Revision = before.Checkpoint.Revision
	_, err = f.importSession(f.ann, back)
	testenv.Must(t, err)
	pushes := f.stored(f.ann, "desk").Checkpoint.Pushes
	if len(pushes) != 1 {
		t.Fatalf("the pushes are %+v, want one", pushes)
	}
	if pack, err := blob.Read(t.Context(), f.Backend.Blobs, pushes[0].Objects); string(pack) != "a pack" {
		t.Errorf("the push's objects are %q (%v)", pack, err)
	}
}

package service

import (
	"path/filepath"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/snapshot"
	"github.com/agentshim/agentshim/services/gateway/gatewaytest"
)

// checkpointWith stores files for a job's conversation.
func (f *fixture) checkpointWith(j *job.Job, files map[string]string) *job.Checkpoint {
	f.t.Helper()
	anchor := f.t.TempDir()
	for name, content := range files {
		testenv.Write(f.t, filepath.Join(anchor, "workspace", name), content)
	}
	tree := snapshot.Tree{Blobs: f.Backend.Blobs, Owner: broker.WorkspaceOwner(j.ConversationUID), Anchor: anchor, Dir: "workspace"}
	saved, err := tree.Save(f.t.Context(), snapshot.Layers{})
	testenv.Must(f.t, err)
	return &job.Checkpoint{Revision: "1", SessionID: "session", Files: saved.Chain}
}

// finishWithFiles ends a turn with a checkpoint that holds the files.
func (f *fixture) finishWithFiles(j *job.Job, files map[string]string) {
	f.t.Helper()
	outcome := gatewaytest.Answer("done")
	outcome.Checkpoint = f.checkpointWith(j, files)
	f.Finish(j, outcome)
}

func (f *fixture) readFile(contextID, path string) (File, error) {
	return f.Files.Read(f.t.Context(), f.ann, api.ReadFile{ConversationRef: api.ConversationRef{ContextID: contextID}, Path: path})
}

func TestFilesAreReadFromTheCheckpoint(t *testing.T) {
	f := newFixture(t)
	f.finishWithFiles(f.start(f.ann, message("c", "hello")), map[string]string{"a.txt": "one\n", "dir/b.bin": "\x00\x01"})

	for path, want := range map[string]File{
		"":             {Path: ".", Page: &api.TextPage{Text: "a.txt\ndir/\n"}},
		"/dir/":        {Path: "dir", Page: &api.TextPage{Text: "b.bin\n"}},
		"dir/../a.txt": {Path: "a.txt", Page: &api.TextPage{Text: "one\n"}},
		"dir/b.bin":    {Path: "dir/b.bin", Binary: []byte{0, 1}},
	} {
		got, err := f.readFile("c", path)
		testenv.Must(t, err)
		wantEqual(t, path, got, want)
	}
	_, err := f.readFile("c", "../a.txt")
	wantError(t, err, "there is no")
}

func TestAForkOutlivesItsSourceAndOnlyTheSameAgentGetsTheSession(t *testing.T) {
	f := newFixture(t)
	source := f.start(f.ann, message("source", "hello"))
	fork := message("same", "hello")
	fork.ForkFrom = "source"
	_, err := f.Turns.Start(t.Context(), f.ann, fork)
	wantRefusal(t, err, job.Busy)

	f.finishWithFiles(source, map[string]string{"a.txt": "one\n"})
	same := f.start(f.ann, fork)
	fork.ContextID = "other"
	fork.Agent = "codex"
	fork.ForkAgent = "claude"
	other := f.start(f.ann, fork)
	reset, err := f.Conversations.Reset(t.Context(), f.ann, api.ResetSession{ConversationRef: api.ConversationRef{ContextID: "source"}})
	testenv.Must(t, err)
	wantEqual(t, "the reset", reset, api.ResetResult{ContextID: "source", Removed: true})

	for j, wantSession := range map[*job.Job]string{same: "session", other: ""} {
		conversation, err := f.Broker.Conversation(t.Context(), j.Conversation)
		testenv.Must(t, err)
		wantEqual(t, "the session of "+j.Conversation.ID, conversation.Checkpoint.SessionID, wantSession)
		file, err := f.readFile(j.Conversation.ID, "a.txt")
		testenv.Must(t, err)
		wantEqual(t, "the file of "+j.Conversation.ID, file.Page.Text, "one\n")
	}
}

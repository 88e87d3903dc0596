package agenttest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/agentshim/agentshim/services/worker/agent"
)

// StoredID is the ID of the session in a NativeCase.
const StoredID = "01a2e0d9-ea54-7bc0-9ca9-6d70306de9b4"

// NativeCase is a transcript as an agent may have left it. All that must reach the user's CLI has KEPT and a digit in it,
// counting from 1, and all that must not has DROPPED.
type NativeCase struct {
	CLI agent.Native
	// Variable names the folder that the CLI keeps its sessions under.
	Variable string
	// Files are those of the TranscriptDir, and Kept is how many marks they have.
	Files map[string]string
	Kept  int
}

// RunNative checks what every agent.Native has to do, and returns the transcript that the user's CLI gets.
func RunNative(t *testing.T, c NativeCase) string {
	home := filepath.Join(t.TempDir(), "a [home]")
	host := agent.Host{Env: map[string]string{c.Variable: home}, UserHome: t.TempDir()}
	stored := fstest.MapFS{}
	for name, content := range c.Files {
		stored[name] = &fstest.MapFile{Data: []byte(content)}
	}
	const dir = "/work/my äpp.v2"
	add := func(from fstest.MapFS) agent.NativeSession {
		session, err := c.CLI.AddSession(host, from, StoredID, dir)
		if err != nil || !strings.HasPrefix(session.Home, home) || !agent.IsSessionID(session.ID) || session.ID == StoredID {
			t.Fatalf("AddSession gave %+v (%v), want a new session in %s", session, err, home)
		}
		return session
	}
	first := add(stored)
	if latest, _ := c.CLI.LatestSession(host, dir); latest != first {
		t.Errorf("the latest session is %+v, want %+v", latest, first)
	}
	if other, found := c.CLI.LatestSession(host, "/work/my-äpp-v2"); found {
		t.Errorf("another folder has the session %+v", other)
	}
	second := add(stored)
	for _, want := range []agent.NativeSession{first, second} {
		if found, _ := c.CLI.FindSession(host, want.ID); found != want {
			t.Errorf("FindSession gave %+v, want %+v", found, want)
		}
	}
	if _, found := c.CLI.FindSession(host, StoredID); found {
		t.Error("a session is found that the CLI does not have")
	}
	if _, err := c.CLI.AddSession(host, fstest.MapFS{}, StoredID, dir); err == nil {
		t.Error("a session was made of nothing")
	}

	// The way back, and out again, loses nothing more.
	copied := t.TempDir()
	if err := c.CLI.CopySession(first, copied); err != nil {
		t.Fatal(err)
	}
	third, err := c.CLI.AddSession(host, os.DirFS(copied), first.ID, dir)
	if err != nil {
		t.Fatal(err)
	}
	c.check(t, third)
	return c.check(t, first)
}

func (c NativeCase) check(t *testing.T, session agent.NativeSession) string {
	content, err := os.ReadFile(filepath.Join(session.Home, session.File))
	if err != nil {
		t.Fatal(err)
	}
	rest := string(content)
	for mark := '1'; mark < '1'+rune(c.Kept); mark++ {
		var found bool
		if _, rest, found = strings.Cut(rest, "KEPT"+string(mark)); !found {
			t.Fatalf("KEPT%c is missing or out of order in:\n%s", mark, content)
		}
	}
	if strings.Contains(string(content), "DROPPED") {
		t.Errorf("something was not dropped from:\n%s", content)
	}
	return string(content)
}

package console_test

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

const showsFolder = `document.querySelector(".files button") !== null`

func TestAnyFileCanBeReadOrDownloaded(t *testing.T) {
	s := newSite(t)
	s.open()
	s.talk("c").Say("[[shell echo " + base64.StdEncoding.EncodeToString(rig.PNG()) + ` | base64 -d > shot.png; echo quoted > 'a"b.txt';` +
		` echo 日本 > 日本語.txt; echo latin > "$(printf 'caf\351')"; seq 190000 > large; head -c 5000000 /dev/zero > zeros]]`)
	s.Open(conversationPage("c"))
	s.Sees("6 files\nDownload the diff")
	s.Eval(`[...document.querySelectorAll(".changes details")].forEach(e => e.open = true)`)
	s.Sees("日本語.txt\nadded\n@@ -0,0 +1 @@\n+日本", "+quoted", "+latin", "It is no text.")
	rig.Lacks(t, s.Text(), `\346`)

	for name, content := range map[string]string{`a"b.txt`: "quoted\n", "caf": "latin\n", "large": "190000\n"} {
		s.Until(showsFolder, "true")
		s.Press(name)
		s.Until(`document.querySelector("pre.text")?.textContent.slice(-7)`, content)
		s.Press("←")
	}
	s.Until(showsFolder, "true")
	s.Press("zeros")
	s.Sees("too large to show")
	rig.Equal(t, len(s.Download("Download", "zeros")), 5_000_000)
	s.Press("←")

	s.Until(showsFolder, "true")
	mend := s.disturb("/api/file", dropRequest)
	s.Press("shot.png")
	s.Sees("Try again")
	mend()
	s.Press("Try again")
	s.Until(`document.querySelector("img")?.naturalWidth > 0`, "true")
	rig.Equal(t, s.Download("Download", "shot.png"), string(rig.PNG()))
}

func TestAllOfAConversationsChangesShowByFileAsTheyHappenAndItCanBeExported(t *testing.T) {
	s := newSite(t)
	folder := testenv.Dir(t)
	first := map[string]string{"a": "old\n", "b": "old\n", "kept": "same\n"}
	testenv.Commit(t, folder, first)
	repo := s.newRepo(first)
	s.open(rig.Env{"SHIM_WORKDIR": folder})
	const listed = `[...document.querySelectorAll(".changes summary")].map(e => e.innerText.replace("\n", " "))`
	for name, place := range map[string]rig.Args{"clone": {"repo": repo}, "folder": {"working_directory": folder}} {
		talk := s.talk(name, place)
		talk.Say("[[shell echo new > a; echo new > c]]")
		talk.Say("[[shell rm b; echo new > d]]")
		s.Open(conversationPage(name))
		s.Until(listed, "a changed,b deleted,c added,d added")

		talk.Send("[[shell echo newer > a; echo new > e; echo new > f]] [[shell sleep 600]]", inBackground)
		if name == "folder" { // A user's folder is read only when the turn ends.
			s.Sees("sleep 600")
			s.Press("Stop")
		}
		s.Until(listed, "a changed,b deleted,c added,d added,e added,f added")
		s.Sees("-old\n+newer")
		rig.Equal(t, strings.Count(s.Download("Download the diff", "changes.diff"), "diff --git"), 6)
		archive := testenv.Dir(t) + "/export.tar.gz"
		testenv.Write(t, archive, s.Download("Export", "conversation.tar.gz"))
		rig.Contains(t, rig.Shell(t, "tar", "tzf", archive), "transcript/")
	}
}

func TestAnExportThatIsBehindSaysSo(t *testing.T) {
	s := newSite(t)
	s.open(rig.Env{"SHIM_MAX_WORKSPACE_MB": "1"})
	talk := s.talk("c")
	talk.Say("[[shell echo saved > small]]")
	talk.Send("[[shell head -c 3000000 /dev/urandom > large]]").Want(t, "completed", "store_error")
	s.Forgive("503")
	s.Open(conversationPage("c"))
	s.Press("Export")
	s.Sees("This export is out of date", "this may lack some of its changes")
}

func TestACopysChangesAreAppliedAndUndone(t *testing.T) {
	t.Parallel()
	project := testenv.Dir(t)
	serve := rig.New(t).StandIn().Serve(rig.Env{"SHIM_WORKDIR": project, "SHIM_PERMISSION": "full"})
	turn := serve.Client().Talk("claude").Say("[[shell echo new >file]]", rig.Args{"isolate": true})
	b := newBrowser(t)
	b.SignIn(serve.URL, rig.Token)
	b.Open("#/job?id=" + turn.JobID)
	b.Press("Apply to the folder")
	b.Sees("Changed in " + project + ": file.")
	rig.Equal(t, rig.Shell(t, "cat", project+"/file"), "new\n")
	b.Look("job-in-a-copy")
	b.Press("Undo there")
	testenv.Eventually(t, time.Minute, "the file is gone", func() bool { return rig.Shell(t, "ls", "-A", project) == "" })
}

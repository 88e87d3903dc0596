package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestAConversationThatCannotBeginKeepsItsMessageAndChoices(t *testing.T) {
	s := newSite(t)
	repo := s.newRepo(map[string]string{"cart.py": "total\n"})
	s.open(rig.Env{"SHIM_WORKER_WAIT_S": "1", "SHIM_LEASE_S": "3"})
	const text = "[[shell cat cart.py]]"
	s.Open("#/new")
	s.Write("repo", repo+"p")
	s.Write("text", text)
	s.Choose("permission", "read")
	s.Press("Send")
	s.Sees("The repository or the folder cannot be used", "workspace_error", "shopp")
	s.Look("new-refused")

	s.Press("Let other attempts compete")
	s.Tick("rival-claude")
	s.Write("repo", repo+"s")
	s.Press("Send")
	s.Sees("workspace_error", "shops")
	s.Tick("rival-claude")

	s.Write("repo", repo)
	s.Choose("agent", "codex")
	s.Press("Send")
	s.Sees("This agent cannot take work now")
	s.Reload()
	for name, value := range map[string]string{"text": text, "repo": repo, "agent": "codex", "permission": "read"} {
		s.Holds(name, value)
	}

	s.Choose("agent", "claude")
	s.Press("Send")
	s.Sees("completed", "total", repo)
	rig.Equal(t, s.Eval(`document.querySelectorAll("article").length`), "1")
}

func TestADraftOutlastsASlowSendAnotherPageAReloadAndTheSessionsEnd(t *testing.T) {
	s := newSite(t)
	s.open()
	s.talk("c").Say("first")
	s.Open(conversationPage("c"))
	release := make(chan struct{})
	mend := s.disturb("send_message", func(w http.ResponseWriter, r *http.Request, gateway http.Handler) {
		reply := httptest.NewRecorder()
		gateway.ServeHTTP(reply, r)
		<-release
		_, _ = reply.Body.WriteTo(w)
	})
	s.Write("text", stall)
	s.Press("Send")
	s.Sees("Sending…")
	s.Type("text", " My next thought.")
	close(release)
	mend()
	s.Holds("text", "My next thought.")

	s.Paste("shot.png", rig.PNG())
	s.Press("Jobs")
	s.Sees("Status")
	s.Eval("history.back()")
	s.Holds("text", "My next thought.")
	s.Sees("✕ shot.png")
	s.Press("Stop")
	s.Sees("Stopped by")
	s.Reload()
	s.Holds("text", "My next thought.")
	s.Sees("attach them again: shot.png")

	s.Eval(`fetch("console/session", {method: "DELETE"})`)
	s.Sees("Sign in to")
	s.signIn(s.Browser)
	s.Open(conversationPage("c"))
	s.Holds("text", "My next thought.")

	s.Press("Sign out")
	s.Sees("That deletes 1 unsent draft")
	s.Press("Delete and sign out")
	s.Sees("Sign in to")
	rig.Lacks(t, s.Eval("JSON.stringify(localStorage)"), "thought")
}

func TestAMessageWhoseReplyIsLostRunsOnce(t *testing.T) {
	s := newSite(t)
	s.open()
	s.talk("c").Say("first")
	countJobs := func() int { return len(s.client.Jobs(rig.Args{"context_id": "c"})) }
	s.Open(conversationPage("c"))

	mend := s.disturb("send_message", dropReply)
	s.Write("text", "[[say second]]")
	s.Press("Send")
	s.Sees("No reply has come")
	s.Type("text", " ")
	s.Eval(`document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", ctrlKey: true}))`)
	mend()
	s.Sees("the message had arrived, and runs once")
	s.Holds("text", "")
	rig.Equal(t, countJobs(), 2)

	mend = s.disturb("send_message", dropReply)
	s.Write("text", "[[say third]]")
	s.Press("Send")
	s.Sees("No reply has come")
	s.Reload()
	mend()
	s.Sees("Your last message had arrived")
	s.Holds("text", "")
	rig.Equal(t, countJobs(), 3)

	mend = s.disturb("send_message", dropRequest)
	s.Write("text", "[[say fourth]]")
	s.Press("Send")
	s.Sees("No reply has come")
	s.Reload()
	mend()
	s.Sees("There was no reply to this message")
	rig.Equal(t, countJobs(), 3)
	s.Press("Send")
	s.Holds("text", "")
	rig.Equal(t, countJobs(), 4)
}

func TestAConversationKeepsItsPermissionAndEachTurnShowsIt(t *testing.T) {
	s := newSite(t)
	s.open()
	s.Open("#/new")
	s.Write("context_id", "c")
	s.Choose("permission", "read")
	s.Write("text", "[[say one]]")
	s.Press("Send")
	s.Sees("completed")
	s.Write("text", "[[say two]]")
	s.Press("Send")
	s.Holds("text", "")
	s.Choose("permission", "edit")
	s.Write("text", "[[say three]]")
	s.Press("Send")
	s.Until(`[...document.querySelectorAll("article")].map(e => /\n(\w+) · /.exec(e.innerText)?.[1])`, "read,read,edit")

	s.talk("c").Say("from another client", rig.Args{"permission": "read"})
	s.Holds("permission", "read")
}

func TestANameInUseAndAResetElsewhereAreSaid(t *testing.T) {
	s := newSite(t)
	s.open()
	s.talk("c").Say("the old prompt")
	s.Open("#/new")
	s.Write("context_id", "c")
	s.Write("text", "a fresh start")
	s.Press("Send")
	s.Sees("You have a conversation named c with claude already")
	s.Holds("text", "a fresh start")
	rig.Equal(t, len(s.client.Jobs(rig.Args{"context_id": "c"})), 1)

	s.Open(conversationPage("c"))
	s.Sees("the old prompt")
	s.Write("text", "half a thought")
	s.Forgive("404")
	s.talk("c").Say("the new prompt", rig.Args{"create_new": true})
	s.Sees("has been reset", "A new conversation has its name", "half a thought")
	rig.Lacks(t, s.Text(), "the old prompt")
	s.Look("reset-elsewhere")
	s.Press("Show the new one")
	s.Sees("the new prompt")

	jobsTab := s.NewTab()
	jobsTab.Open(s.url + "/#/job?id=" + s.client.Jobs(rig.Args{"context_id": "c"})[0])
	jobsTab.Sees("the new prompt")
	s.client.Call("reset_session", rig.Args{"context_id": "c"})
	jobsTab.Sees("job not found")
	s.Press("Begin a new one")
	s.Holds("text", "half a thought\n\na fresh start")
}

func TestAMessageGoesOutAsItWasWhenSendWasPressed(t *testing.T) {
	s := newSite(t)
	s.open()
	s.talk("c").Say("first", rig.Args{"permission": "read"})
	s.Open(conversationPage("c"))
	s.Write("text", "[[say whole]]")
	mend := s.disturb("/", dropRequest)
	s.Press("Send")
	s.Sees("Sending…")
	s.Choose("permission", "full")
	s.Type("text", " half a")
	mend()
	s.Holds("text", "half a")
	sent := s.client.Status(s.client.Jobs(rig.Args{"context_id": "c"})[0])
	rig.Equal(t, []string{sent.PromptPreview, string(sent.Permission)}, []string{"[[say whole]]", "read"})

	s.Press("Fork")
	s.Sees("Fork c")
	s.Holds("permission", "read")
}

func TestASteerOrAnAnswerWhoseReplyIsLostCountsOnce(t *testing.T) {
	s := newSite(t)
	s.open()
	jobID := s.talk("c", rig.Args{"interactive": true}).Send(rig.Question("First?")).JobID
	s.Open(conversationPage("c"))
	mend := s.disturb("answer_job", dropReply)
	s.Write("answer", rig.Question("Second?"))
	s.Press("Answer")
	testenv.Eventually(t, time.Minute, "the next question", func() bool { return s.client.AwaitInput(jobID).Text == "Second?" })
	mend()
	s.Until(`document.querySelector(".input strong")?.innerText`, "Second?")
	rig.Lacks(t, s.Text(), "no longer waits")

	s.Write("answer", "abandoned words")
	s.Press("Leave it to the agent")
	s.Sees("completed", "which was not sent:\nabandoned words")
	rig.Lacks(t, s.client.ReadAll("read_job", rig.Args{"job_id": jobID, "part": "events"}), "abandoned")

	gate := "until test -e gate; do sleep 0.05; done"
	jobID = s.talk("c").Send("[[shell "+gate+"]]", inBackground).JobID
	s.Sees("Steer this turn", "running")
	mend = s.disturb("steer_job", dropReply)
	s.Write("text", "[[say steered]]")
	s.Press("Steer this turn")
	s.Sees("No reply has come")
	s.Press("Jobs")
	testenv.Write(t, fmt.Sprintf("/proc/%d/cwd/gate", s.client.Status(jobID).PID), "")
	rig.Equal(t, s.client.Outcome(jobID).Output, "steered")
	mend()
	s.Eval("history.back()")
	s.Sees("Your last message had arrived")
	s.Holds("text", "")
	rig.Equal(t, len(s.client.Jobs(rig.Args{"context_id": "c"})), 2)
}

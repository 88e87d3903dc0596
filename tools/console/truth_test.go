package console_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestTurnsThatArriveWhileThePageIsOpenOrOfflineAllShowInOrder(t *testing.T) {
	s := newSite(t)
	s.open()
	talk := s.talk("c")
	var want []string
	sendMany := func() {
		for range 25 {
			want = append(want, fmt.Sprint("answer ", len(want)))
			talk.Say("[[say " + want[len(want)-1] + "]]")
		}
	}
	const answers = `[...document.querySelectorAll(".markdown")].map(e => e.innerText.trim())`
	want = append(want, "So far")
	stalled := talk.Send(stall, inBackground)
	s.Open(conversationPage("c"))
	s.Sees("running")
	want = append(want, "queued behind it")
	talk.Send("[[say queued behind it]]", inBackground)
	s.Sees("waiting for the conversation's earlier turns")

	mend := s.disturb("/", dropRequest)
	s.Sees("This page may be out of date", "unknown")
	s.Look("offline")
	s.client.Call("kill_job", rig.Args{"job_id": stalled.JobID})
	sendMany()
	mend()
	s.Until(answers, strings.Join(want, ","))
	sendMany()
	s.Until(answers, strings.Join(want, ","))
	rig.Lacks(t, s.Text(), "waiting", "running", "out of date")
}

func TestPromptsAndAnswersLastAsLongAsTheirConversation(t *testing.T) {
	s := newSite(t)
	s.open(rig.Env{"SHIM_KEEP_JOBS_S": "1", "SHIM_LEASE_S": "3"})
	turn := s.talk("c").Say("[[busy 500]] An old prompt. [[count 3000]]")
	testenv.Eventually(t, time.Minute, "the job's time is up", func() bool { return s.client.Status(turn.JobID).Archived })
	s.Open(conversationPage("c"))
	s.Sees("An old prompt.", "2999", "Its steps are no longer kept.")
}

func TestAnyNumberOfTabsWork(t *testing.T) {
	s := newSite(t)
	s.open(rig.Env{"SHIM_MAX_TURNS": "8"})
	tab := s.Browser
	for i := range 7 {
		jobID := s.talk(fmt.Sprint("c", i)).Send(stall, inBackground).JobID
		tab = s.NewTab()
		tab.Open(s.url + "/#/job?id=" + jobID)
		tab.Sees(soFar, "running")
	}
	tab.Press("Stop")
	tab.Sees("Stopped by")
	rig.Equal(t, len(s.client.Jobs(nil)), 6)
}

func TestEveryTabFollowsWhoIsSignedIn(t *testing.T) {
	s := newSite(t)
	s.open()
	s.Forgive("401")
	s.talk("c").Say("the user's prompt")
	s.gateways[0].ClientAs("bob").Talk("claude").Say("the prompt of the other")
	s.Press("Jobs")
	s.Sees("the user's prompt")

	path := s.rig.Run(rig.Env{"SHIM_URL": s.gateways[0].URL, "SHIM_TOKEN": "bob"}, "console", "--print").Want(t, 0, "#ticket=")
	_, ticket, _ := strings.Cut(strings.TrimSpace(path), "#")
	other := s.NewTab()
	other.Open(s.url + "/#" + ticket)
	other.Sees("bob", "Workers")
	s.Sees("bob", "the prompt of the other")
	rig.Lacks(t, s.Text(), s.user, "the user's prompt")

	other.Open("#" + ticket)
	other.Sees("used already", "still signed in as bob", "Workers")
	s.Open("#/new")
	s.Sees("New conversation")
	other.Press("Sign out")
	s.Sees("Sign in to")
}

func TestAStoppedJobSaysWhoStoppedItAndIsNoFailure(t *testing.T) {
	s := newSite(t)
	s.open()
	s.talk("broken").Send("This one breaks. [[crash]]").Want(t, "failed", "cli_error")
	jobID := s.talk("c").Send(stall, inBackground).JobID
	s.Open("#/job?id=" + jobID)
	s.Sees(soFar)
	s.gateways[0].ClientAs("boss").Call("kill_job", rig.Args{"job_id": jobID})
	s.Sees("Stopped by boss", "stopped")
	rig.Equal(t, s.Eval(`document.querySelectorAll(".error, .failed").length`), "0")
	s.Look("job-stopped")

	s.Press("Jobs")
	s.Choose("status", "stopped")
	s.Until(`document.querySelectorAll("tbody tr").length`, "1")
	s.Sees("Stopped by boss")
	s.Choose("status", "error")
	s.Until(`[...document.querySelectorAll("tbody tr")].map(e => e.innerText.includes("cli_error"))`, "true")
	s.Press("Overview")
	s.Sees(s.user + "\tclaude\t2\t1\t")
}

func TestAModelsErrorComesWithItsRemedy(t *testing.T) {
	s := newSite(t)
	s.agents = []string{"codex", "gemini"}
	s.start(rig.Env{"SHIM_CLAUDE_BIN": "/not-installed", "SHIM_RETRY_S": "1"})
	for agent, failure := range map[string]struct{ prompt, remedy string }{
		"gemini": {"[[fail 401]]", "Have the operator renew it"},
		"codex":  {"[[fail 429]]", "Try again later, or fork the conversation to another agent"},
	} {
		s.Open("#/job?id=" + s.client.Talk(agent).Send(failure.prompt).JobID)
		s.Sees(failure.remedy)
		rig.Lacks(t, s.Eval(`document.querySelector(".error").innerText`), "{")
		s.Look("job-failed-" + agent)
	}
}

func TestACrashAndAHungServiceAreShownAsWhatTheyAre(t *testing.T) {
	s := newSite(t)
	s.open(rig.Env{"SHIM_LEASE_S": "2"})
	s.Forgive("Failed to load resource")
	jobID := s.talk("c").Send(stall, inBackground, rig.Args{"on_worker_lost": "fail"}).JobID
	s.Open("#/job?id=" + jobID)
	s.Sees(soFar)
	s.workers[0].Kill()
	s.workers[0].Start()
	s.Sees("The worker was lost", "What the lost worker did is not known")
	rig.Lacks(t, s.Text(), "No tool calls")

	const states = `[...document.querySelectorAll(".badge")].find(e => e.checkVisibility())?.innerText`
	s.Press("Overview")
	s.Until(states, "ready")
	for _, step := range []struct {
		signal syscall.Signal
		state  string
	}{{syscall.SIGSTOP, "unknown"}, {syscall.SIGCONT, "ready"}} {
		for _, gateway := range s.gateways {
			gateway.Signal(step.signal)
		}
		s.Until(states, step.state)
	}
}

package console_test

import (
	"fmt"
	"testing"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

const countRows = `document.querySelectorAll("tbody tr").length`

func TestOneJobAmongHundredsIsFoundByItsWords(t *testing.T) {
	s := newSite(t)
	s.open()
	wanted := s.talk("invoices").Say("Why does the Größe of an <invoice>\ncome out wrong?")
	talk := s.talk("chores")
	for i := range 300 {
		talk.Say(fmt.Sprint("Tidy up module ", i))
	}
	s.gateways[0].ClientAs("bob").Talk("claude", rig.Args{"context_id": "payroll"}).Say("Round the wages.")
	s.Press("Jobs")
	s.Write("words", "WRONG größe <invoice>")
	s.Press("Find")
	s.Until(countRows, "1")
	s.Sees(wanted.JobID, "invoices")
	s.Write("words", "payroll")
	s.Press("Find")
	s.Sees("Nothing matches")

	s.Write("words", "???")
	s.Press("Find")
	s.Sees("no letter or digit")
	s.Write("words", "tidy")
	s.Press("Find")
	s.Press("Older")
	s.Press("Tidy up module 205")
	s.Sees("Changes of this turn")
	s.Eval("history.back()")
	s.Until(`[...document.links].some(e => e.text === "Tidy up module 205" && e.getBoundingClientRect().bottom < innerHeight)`, "true")
	s.Holds("words", "tidy")

	s.Press("Conversations")
	s.Write("words", "größe")
	s.Press("Find")
	s.Until(countRows, "1")
	s.Sees("invoices")

	s.become("boss")
	s.Press("Jobs")
	s.Write("words", "payroll")
	s.Press("Find")
	s.Until(countRows, "1")
	s.Sees("Round the wages.", "bob")
}

func TestAnAdminSeesCostsByCallerAndWhoseConversationItResets(t *testing.T) {
	s := newSite(t)
	agents := s.repoDir + "/agents.yaml"
	testenv.Write(t, agents, "agents: {claude: {prices: {default: {input: 10000, output: 0}}}}")
	s.rig.Only("claude")
	s.start(rig.Env{"SHIM_AGENTS_FILE": agents})
	s.talk("mine").Say("hello")
	bob := s.gateways[0].ClientAs("bob")
	bob.Talk("claude", rig.Args{"context_id": "payroll"}).Say("[[shell true]]")
	s.become("boss")
	s.Sees("bob\tclaude\t1\t0\t214\t$2.00", s.user+"\tclaude\t1\t0\t107\t$1.00", "Everyone\tclaude\t2\t0\t321\t$3.00")
	s.Look("overview-admin")

	s.Press("Conversations")
	s.Choose("caller", "token:bob")
	s.Press("payroll")
	s.Sees("bob's conversation with claude")
	s.Press("Reset")
	s.Sees("Reset bob's conversation payroll with claude?")
	s.Look("reset")
	s.Press("Cancel")
	rig.Contains(t, bob.Call("list_sessions", nil).Text, "payroll")
	s.Forgive("404")
	s.Press("Reset")
	s.Press("Delete it")
	s.Sees("Nothing matches")
	rig.Lacks(t, bob.Call("list_sessions", nil).Text, "payroll")
}

func TestALongConversationOpensAtItsEndAndKeepsTheFocusOnAPhone(t *testing.T) {
	s := newSite(t)
	s.open()
	talk := s.talk("c")
	for i := range 25 {
		talk.Say(fmt.Sprintf("[[say answer %d]]", i))
	}
	s.UsePhone()
	s.Open(conversationPage("c"))
	s.Sees("answer 5", "answer 24")
	const isAtEnd = `(box => box.top > 0 && box.bottom <= innerHeight)(document.querySelector("form").getBoundingClientRect())`
	s.Until(isAtEnd, "true")

	s.Write("text", stall)
	s.Press("Send")
	s.Sees("running")
	s.Until("document.activeElement.textContent", "Send as next turn")
	s.Until(isAtEnd, "true")
	s.Press("Stop")
	s.Sees("Stopped by")
	s.Until(`document.activeElement.closest("article")?.innerText.includes("Stopped by")`, "true")
	s.Press("Show earlier turns")
	s.Sees("answer 0")
	s.Until(`document.activeElement.contains(document.querySelector("article")) && document.activeElement.localName`, "div")
	s.Look("long-conversation")
}

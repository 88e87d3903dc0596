package people_test

import (
	"flag"
	"testing"

	"github.com/agentshim/agentshim/tools/browser"
	"github.com/agentshim/agentshim/tools/rig"
)

var screenshots = flag.String("screenshots", "", "a folder for a picture of each page, in both themes and at a phone's width")

func TestEachCapabilityThroughTheConsole(t *testing.T) {
	useEachCapability(t, func(p place) front { return newConsoleFront(p) })
}

type consoleFront struct {
	place
	*browser.Browser
}

func newConsoleFront(p place) consoleFront {
	b := browser.New(p.t)
	b.Screenshots = *screenshots
	b.SignIn(p.gateway.URL, rig.Token)
	return consoleFront{p, b}
}

func (f consoleFront) begin(text string, shown ...string) {
	f.Open("#/new")
	f.Write("context_id", conversation)
	f.Choose("agent", f.agent)
	f.Choose("permission", "read")
	f.Tick("interactive")
	f.Write("text", text)
	f.Paste("image.png", rig.PNG())
	f.Sees("image.png")
	f.Press("Send")
	f.Sees(append(shown, "Leave it to the agent")...)
	f.Look("question")
}

func (f consoleFront) answer(_, text string) {
	f.Press("Waiting")
	f.Write("answer", text)
	f.Drop("schema.png", rig.PNG())
	f.Sees("schema.png")
	f.Look("waiting")
	f.Press("Answer")
}

func (f consoleFront) allow(_, command string) {
	f.Sees("Allow this one call")
	rig.Equal(f.t, f.Eval(`document.querySelector(".asked").textContent`), command)
	f.Look("approval")
	f.Press("Allow")
	f.Sees("completed")
}

func (f consoleFront) steer(_, text string) {
	f.Press("Conversations")
	f.Press(conversation)
	f.Sees("Steer this turn")
	f.Write("text", text)
	f.Paste("image.png", rig.PNG())
	f.Look("steer")
	f.Press("Steer this turn")
	f.Holds("text", "")
}

func (f consoleFront) rewind() string {
	f.Sees("You: Stop, wrong file. [[say turned]]\nAttached: image.png", "completed")
	f.Press("Rewind to here")
	f.Sees("taken back")
	f.Look("rewound")
	return conversation
}

func TestTheConsoleStopsAWaitingTurnAndKeepsAnAnswerThatCameTooLate(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn()
	f := newConsoleFront(place{t, r, r.Serve(), "claude"})
	client := f.gateway.Client()
	waiting := client.Talk("claude", rig.Args{"context_id": conversation, "interactive": true}).Send(rig.Question("First?"))
	f.Press("Conversations")
	f.Press(conversation)
	f.Write("answer", "my slow words")

	client.Reply(waiting, rig.Args{"answer": rig.Question("Second?", "Tulips")})
	f.Sees("which was not sent:\nmy slow words", "Tulips")
	f.Press("Stop")
	f.Sees("Stopped by")
	f.Press("Waiting")
	f.Sees("Nothing waits for you")
}

package people_test

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func TestEachCapabilityThroughTheCommandLine(t *testing.T) {
	useEachCapability(t, func(p place) front { return newCommandFront(p) })
}

type commandFront struct {
	place
	env   rig.Env
	image string
}

func newCommandFront(p place) commandFront {
	image := filepath.Join(testenv.Dir(p.t), "screen shot.png")
	testenv.Write(p.t, image, string(rig.PNG()))
	return commandFront{place: p, env: rig.Env{"SHIM_URL": p.gateway.URL, "NO_COLOR": "1"}, image: image}
}

// terminal is a command that runs in one.
type terminal struct {
	t      *testing.T
	cmd    *exec.Cmd
	file   *os.File
	reader *bufio.Reader
}

func (f commandFront) inTerminal(args ...string) *terminal {
	cmd := f.rig.Command(f.env, args...)
	file, err := pty.Start(cmd)
	testenv.Must(f.t, err)
	watchdog := time.AfterFunc(2*time.Minute, func() { _ = cmd.Process.Kill() })
	f.t.Cleanup(func() {
		watchdog.Stop()
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		_ = file.Close()
	})
	return &terminal{t: f.t, cmd: cmd, file: file, reader: bufio.NewReader(file)}
}

// readPrompt returns all that is shown up to the next prompt.
func (term *terminal) readPrompt() string {
	shown := ""
	for !strings.HasSuffix(shown, "the agent:") {
		piece, err := term.reader.ReadString(':')
		shown += piece
		if err != nil {
			term.t.Fatalf("no prompt came after %q", shown)
		}
	}
	return shown
}

func (term *terminal) enter(line string) {
	_, err := term.file.WriteString(line + "\n")
	testenv.Must(term.t, err)
}

// finish waits for a command that must succeed.
func (term *terminal) finish() {
	rest, _ := io.ReadAll(term.reader) // A terminal ends with an error.
	if err := term.cmd.Wait(); err != nil {
		term.t.Fatalf("%v after %q", err, rest)
	}
}

func (f commandFront) begin(text string, shown ...string) {
	term := f.inTerminal("ask", f.agent, "--context", conversation, "-i", "-p", "read", "--attach", f.image, text)
	rig.Contains(f.t, term.readPrompt(), shown...)
}

func (f commandFront) answer(jobID, text string) {
	f.rig.Run(f.env, "jobs", "answer", jobID, "--attach", f.image, text).Want(f.t, 0)
}

func (f commandFront) allow(jobID, command string) {
	f.gateway.Client().AwaitInput(jobID)
	f.rig.Run(f.env, "jobs", "answer", jobID, "--allow").Want(f.t, 2, "--allow needs --input")
	term := f.inTerminal("jobs", "answer", jobID)
	rig.Contains(f.t, term.readPrompt(), command)
	term.enter("y")
	term.finish()
}

func (f commandFront) steer(jobID, text string) {
	f.rig.Run(f.env, "jobs", "steer", jobID, "--attach", f.image, text).Want(f.t, 0, "taken")
}

func (f commandFront) rewind() string {
	f.rig.Run(f.env, "sessions", "rewind", conversation, "1").Want(f.t, 0)
	return conversation
}

func TestOnlyAPersonCanAllowACallOutsideTheSandbox(t *testing.T) {
	t.Parallel()
	r := rig.New(t).StandIn()
	f := newCommandFront(place{t, r, r.Serve(), "claude"})
	client := f.gateway.Client()
	outside := filepath.Join(r.Home, "outside")

	term := f.inTerminal("ask", "claude", "-i", rig.Question("What now?"))
	term.readPrompt()
	term.enter(rig.AskToRun("full", "echo out >> "+outside))
	rig.Contains(t, term.readPrompt(), "outside any sandbox", outside)
	id := client.Jobs(nil)[0]
	input := client.AwaitInput(id)
	client.Refuses("answer_job", rig.Args{"job_id": id, "input_id": input.ID, "allow": true}, "would leave the sandbox")
	r.Run(f.env, "jobs", "answer", id, "--allow", "--input", input.ID).Want(t, 2, "would leave the sandbox")

	term.enter("y")
	term.finish()
	written, err := os.ReadFile(outside)
	testenv.Must(t, err)
	rig.Equal(t, string(written), "out\n")
}

package main

import (
	"bufio"
	"encoding/json"
	"io"
	"os/exec"

	"github.com/agentshim/agentshim/internal/testenv"
)

const maxLineBytes = 64 << 20

// outputLine is a line of JSON from any of the CLIs. It has only the fields that the benchmarks need.
type outputLine struct {
	Type     string
	Method   string
	ID       int
	ThreadID string `json:"thread_id"`
	Result   json.RawMessage

	// The answer's text comes in one of these fields, depending on the CLI and its mode.
	Role    string
	Content string
	Item    struct{ Text string }
	Params  struct {
		Delta  string
		Update struct{ Content struct{ Text string } }
	}
}

// text returns the piece of the answer that the line carries, if any.
func (l outputLine) text() string {
	text := l.Params.Delta + l.Params.Update.Content.Text + l.Item.Text
	if l.Role == "assistant" {
		text += l.Content
	}
	return text
}

func endsTurn(l outputLine) bool {
	return l.Type == "result" || l.Type == "turn.completed" || l.Method == "turn/completed"
}

// stdioProcess is a child process that exchanges lines of JSON on stdin and stdout.
type stdioProcess struct {
	t     testenv.T
	cmd   *exec.Cmd
	stdin io.WriteCloser
	lines *bufio.Scanner
}

func startStdio(t testenv.T, cmd *exec.Cmd) *stdioProcess {
	stdin, err := cmd.StdinPipe()
	testenv.Must(t, err)
	stdout, err := cmd.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, cmd.Start())
	return &stdioProcess{t: t, cmd: cmd, stdin: stdin, lines: newLineScanner(stdout)}
}

func newLineScanner(r io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLineBytes)
	return lines
}

// close ends the process's input, and waits for it to exit.
func (p *stdioProcess) close() {
	_ = p.stdin.Close()
	_ = p.cmd.Wait()
}

func (p *stdioProcess) send(message object) {
	testenv.Must(p.t, json.NewEncoder(p.stdin).Encode(message))
}

// readUntil reads lines until isLast accepts one. It returns that line, and the answer's text up to there.
func (p *stdioProcess) readUntil(isLast func(outputLine) bool) (outputLine, string) {
	var text string
	for p.lines.Scan() {
		var line outputLine
		_ = json.Unmarshal(p.lines.Bytes(), &line) // Fields that do not fit stay empty.
		text += line.text()
		if isLast(line) {
			_ = json.Unmarshal(line.Result, &text) // Only Claude Code's result is a string, and it is the whole answer.
			return line, text
		}
	}
	p.t.Fatalf("%s ended before its answer", p.cmd.Path)
	return outputLine{}, ""
}

// readAnswer reads to the end of the turn.
func (p *stdioProcess) readAnswer() string {
	_, answer := p.readUntil(endsTurn)
	return answer
}

// call makes a JSON-RPC request. It returns the response, and the answer's text that came before it.
func (p *stdioProcess) call(method string, params object) (outputLine, string) {
	p.send(rpcRequest(method, params))
	return p.readUntil(func(l outputLine) bool { return l.ID == rpcID && l.Method == "" })
}

// openSession makes a request that opens an ACP session or a Codex thread, and returns the id of that.
func (p *stdioProcess) openSession(method string, params object) string {
	response, _ := p.call(method, params)
	var result struct {
		SessionID string
		Thread    struct{ ID string }
	}
	testenv.Must(p.t, json.Unmarshal(response.Result, &result))
	return result.SessionID + result.Thread.ID
}

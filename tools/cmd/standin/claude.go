package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/agentshim/agentshim/tools/scripted"
)

type object = map[string]any

// input is a message from the worker, in Claude Code's stream-json format.
type input struct {
	Type      string `json:"type"`
	UUID      string `json:"uuid"`
	RequestID string `json:"request_id"`
	Request   struct{ Subtype string }
	Message   struct{ Content string }
	// IsComposed says that the content is a prompt, even if it looks like a command.
	IsComposed bool `json:"client_composed"`
}

// fakeClaude speaks as much of Claude Code's protocol as the worker needs for one conversation.
type fakeClaude struct {
	// transcript is the path of a file with one prompt on each line, as a JSON string.
	transcript string
	prompts    []string
	interrupts chan struct{}
}

// runFakeClaude answers prompts until stdin ends. The last two arguments are a flag and the session's id.
func runFakeClaude(args []string) error {
	if len(args) < 2 {
		return errors.New("the arguments must end in --session-id ID or --resume ID")
	}
	sessionFlag := args[len(args)-2]
	sessionID := args[len(args)-1]
	project := filepath.Join(os.Getenv("CLAUDE_CONFIG_DIR"), "projects", os.Getenv("CLAUDE_CODE_PROJECT_DIR_NAME"))
	claude := &fakeClaude{
		transcript: filepath.Join(project, sessionID+".jsonl"),
		interrupts: make(chan struct{}, 1),
	}

	if delay, err := time.ParseDuration(os.Getenv("STANDIN_START_DELAY")); err == nil {
		time.Sleep(delay)
	}
	megabytes, _ := strconv.Atoi(os.Getenv("STANDIN_MEMORY_MB")) // An unset variable means none.
	ballast := bytes.Repeat([]byte{1}, megabytes<<20)
	defer runtime.KeepAlive(ballast)

	if sessionFlag == "--resume" {
		if err := claude.loadTranscript(); err != nil {
			return err
		}
	}
	messages := make(chan input)
	go claude.readStdin(messages)
	for message := range messages {
		if message.Message.Content == "/clear" && !message.IsComposed {
			claude.clear()
		} else if err := claude.runTurn(message); err != nil {
			return err
		}
	}
	return nil
}

func (c *fakeClaude) loadTranscript() error {
	stored, err := os.ReadFile(c.transcript)
	if err != nil {
		return errors.New("No conversation found") //nolint:staticcheck // These are Claude Code's own words.
	}
	for line := range strings.Lines(string(stored)) {
		var prompt string
		if json.Unmarshal([]byte(line), &prompt) == nil {
			c.prompts = append(c.prompts, prompt)
		}
	}
	return nil
}

// readStdin passes on user messages and interrupts, and acknowledges every other control request.
// It closes messages when stdin ends.
func (c *fakeClaude) readStdin(messages chan<- input) {
	defer close(messages)
	decoder := json.NewDecoder(bufio.NewReader(os.Stdin))
	for {
		var in input
		if decoder.Decode(&in) != nil {
			return
		}
		switch {
		case in.Type == "user":
			messages <- in
		case in.Request.Subtype == "interrupt":
			c.interrupts <- struct{}{}
		default:
			emit(object{"type": "control_response", "response": object{"subtype": "success", "request_id": in.RequestID}})
		}
	}
}

// clear begins a new conversation, under an id of its own choice.
func (c *fakeClaude) clear() {
	id := uuid.NewString()
	c.prompts = nil
	c.transcript = filepath.Join(filepath.Dir(c.transcript), id+".jsonl")
	emit(object{"type": "result", "subtype": "success", "session_id": id})
}

func (c *fakeClaude) runTurn(in input) error {
	prompt := in.Message.Content
	c.prompts = append(c.prompts, prompt)
	if journal := os.Getenv("STANDIN_JOURNAL"); journal != "" {
		if err := appendJSONLine(journal, prompt); err != nil {
			return err
		}
	}
	if err := c.addToTranscript(prompt); err != nil {
		return err
	}
	if strings.Contains(prompt, "[[crash]]") {
		return errors.New("the stand-in crashed")
	}
	emitBusyCalls(prompt)
	reply := runToolCalls(c.prompts)
	c.finishTurn(in.UUID, reply)
	return nil
}

// addToTranscript records the prompt, unless a directive asks for a faulty transcript.
func (c *fakeClaude) addToTranscript(prompt string) error {
	if strings.Contains(prompt, "[[unwritten]]") {
		return nil
	}
	if strings.Contains(prompt, "[[overwrite]]") {
		if err := os.Truncate(c.transcript, 0); err != nil {
			return err
		}
	}
	return appendJSONLine(c.transcript, prompt)
}

// finishTurn sends the answer and the result after the reply's wait, unless an interrupt comes first.
func (c *fakeClaude) finishTurn(messageID string, reply scripted.Reply) {
	wait := reply.Wait
	if reply.Stall {
		emitText(reply.Text)
		wait = time.Hour
	}
	select {
	case <-time.After(wait):
		emitText(reply.Text)
		usage := object{"inputTokens": scripted.InputTokens, "outputTokens": scripted.OutputTokens}
		emit(object{
			"type":                          "result",
			"subtype":                       "success",
			"user_message_uuid":             messageID,
			"result":                        reply.Text,
			"model_usage_since_last_result": object{"stand-in": usage},
		})
	case <-c.interrupts:
		emit(object{"type": "result", "subtype": "error_during_execution", "is_error": true})
	}
}

// emitBusyCalls reports the tool calls that a [[busy N]] at the start of the prompt asks for.
func emitBusyCalls(prompt string) {
	var count int
	_, _ = fmt.Sscanf(prompt, "[[busy %d]]", &count) // Without the directive, count stays zero.
	for i := range count {
		id := strconv.Itoa(i)
		emitToolUse(id, fmt.Sprint("step ", i+1))
		emitToolResult(id, nil)
	}
}

// runToolCalls runs the tool calls that the last prompt asks for, one at a time, and returns the reply with the answer.
func runToolCalls(prompts []string) scripted.Reply {
	request := &scripted.Request{Prompts: prompts}
	for {
		reply := scripted.Decide(request)
		if len(reply.Calls) == 0 {
			return reply
		}
		id := strconv.Itoa(len(request.Fresh))
		command := reply.Calls[0].Rest
		emitToolUse(id, command)
		output, err := exec.Command("bash", "-c", command).CombinedOutput()
		emitToolResult(id, err)
		request.Fresh = append(request.Fresh, strings.TrimSpace(string(output)))
	}
}

func emitToolUse(id, command string) {
	emitBlock("assistant", object{"type": "tool_use", "id": id, "name": "Bash", "input": object{"command": command}})
}

func emitToolResult(id string, err error) {
	emitBlock("user", object{"type": "tool_result", "tool_use_id": id, "is_error": err != nil})
}

func emitBlock(role string, block object) {
	emit(object{"type": role, "message": object{"content": []object{block}}})
}

func emitText(text string) {
	emit(object{"type": "stream_event", "event": object{"delta": object{"text": text}}})
}

func emit(message object) {
	_ = json.NewEncoder(os.Stdout).Encode(message) // It fails only if the worker has gone.
}

func appendJSONLine(path, text string) error {
	_ = os.MkdirAll(filepath.Dir(path), 0o700) // If the folder is still missing, opening the file reports it.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	err = json.NewEncoder(file).Encode(text)
	return errors.Join(err, file.Close())
}
